package text

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Invisible reports whether r reorders or hides the text around it.
func Invisible(r rune) bool {
	switch {
	case r >= 0x200b && r <= 0x200f: // zero-width characters and direction marks
	case r >= 0x202a && r <= 0x202e: // direction embeddings and overrides
	case r >= 0x2060 && r <= 0x2064: // the word joiner and invisible operators
	case r >= 0x2066 && r <= 0x2069: // direction isolates
	case r == 0xfeff, r == 0x061c: // the byte order mark and the Arabic letter mark
	case r == 0x180e, r == 0x3164: // the Mongolian vowel separator and the Hangul filler
	case r >= 0xe0000 && r <= 0xe007f: // tags
	case r >= 0xe0100 && r <= 0xe01ef: // variation selectors
	default:
		return false
	}
	return true
}

func unsafe(r rune, size int) bool {
	malformed := r == utf8.RuneError && size == 1
	separator := r == 0x2028 || r == 0x2029 // of lines and of paragraphs
	return malformed || separator || unicode.IsControl(r) || Invisible(r)
}

// Line makes s safe to print on one line. It spells out each character that a terminal would act on or hide, as in ^[
// or <U+202E>. Tabs are left as they are.
func Line(s string) string {
	var out strings.Builder
	kept := 0
	for i := 0; i < len(s); {
		if c := s[i]; (c >= ' ' && c < 0x7f) || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		if unsafe(r, size) {
			out.WriteString(s[kept:i])
			switch {
			case r < ' ' || r == 0x7f:
				out.Write([]byte{'^', byte(r) ^ 0x40})
			case size == 1:
				fmt.Fprintf(&out, "<%02X>", s[i])
			default:
				fmt.Fprintf(&out, "<U+%04X>", r)
			}
			kept = i + size
		}
		i += size
	}
	if kept == 0 {
		return s
	}
	return out.String() + s[kept:]
}

// Lines is like Line, but keeps newlines.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// Path quotes a file name as git does, leaving printable UTF-8 alone.
func Path(name string) string {
	const (
		special = "\a\b\t\n\v\f\r\"\\"
		letters = `abtnvfr"\`
	)
	if !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return name
	}
	var out strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		if n := strings.IndexByte(special, name[i]); n >= 0 {
			out.Write([]byte{'\\', letters[n]})
		} else if unsafe(r, size) {
			for _, b := range []byte(name[i : i+size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
		} else {
			out.WriteString(name[i : i+size])
		}
		i += size
	}
	if out.Len() == len(name) {
		return name
	}
	return `"` + out.String() + `"`
}

// Command returns a command as it would be typed to a shell, made safe to print.
func Command(argv ...string) string { return Line(Script(argv)) }

// Script returns a shell script that runs exactly the command argv.
func Script(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = ShellWord(word)
	}
	return strings.Join(words, " ")
}

// ShellWord quotes s so that a POSIX shell reads it as one word.
func ShellWord(s string) string {
	plain := func(r rune) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("@%+=:,./_-", r))
	}
	if s != "" && strings.TrimFunc(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// JSON takes encoded JSON, and escapes the characters that encoding/json lets through but a terminal acts on.
func JSON(encoded []byte) []byte {
	var out []byte
	kept := 0
	for i, r := range string(encoded) {
		if r >= 0x7f && r != utf8.RuneError && unsafe(r, 0) {
			out = append(out, encoded[kept:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			kept = i + utf8.RuneLen(r)
		}
	}
	if kept == 0 {
		return encoded
	}
	return append(out, encoded[kept:]...)
}

// Escaping is a writer that makes all that is written to it safe to print, as Lines does.
type Escaping struct{ io.Writer }

// Write implements io.Writer.
func (e Escaping) Write(p []byte) (int, error) {
	_, err := io.WriteString(e.Writer, Lines(string(p)))
	return len(p), err
}
