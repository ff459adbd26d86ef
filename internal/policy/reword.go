package policy

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// reword puts a complaint of the TOML decoder in the terms of the file, where it speaks of Go's
// types or of single bytes. rest is the line from the place that it complains of.
func reword(message, rest string) string {
	_, wanted, mistyped := strings.Cut(message, " of type ")
	char, size := utf8.DecodeRuneInString(rest)
	switch {
	case mistyped:
		return "the value must be " + describeType(wanted)
	case strings.HasPrefix(message, "cannot store an array table"):
		return "only [[check]] takes double brackets"
	case strings.HasPrefix(message, "cannot store a table"):
		return "this key takes a value, and is not a section"
	case strings.HasPrefix(message, "expected keyword"): // it takes none for a misspelled nan
		return "strings must be quoted"
	case size > 1 && strings.Contains(message, "character"):
		return fmt.Sprintf("unexpected character %U; retype it as a plain space, quote or letter", char)
	default:
		return message
	}
}

func describeType(goType string) string {
	switch {
	case strings.HasSuffix(goType, "policy.Check"):
		return "a [[check]] section"
	case strings.HasPrefix(goType, "[]"):
		return "a list, in [ ]"
	case strings.HasPrefix(goType, "struct"):
		return "a section, with its name in [ ] on a line of its own"
	case goType == "policy.scalar":
		return `a number, or a string such as "10m" or "2G"`
	case goType == "bool":
		return "true or false, without quotes"
	default:
		return "a " + goType
	}
}
