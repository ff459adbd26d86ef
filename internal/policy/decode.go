package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/ws/ws/internal/base/fault"
)

// reader decodes and checks one configuration file. It keeps only the first mistake that it finds.
type reader struct {
	path        string
	lines       []string
	unknownKeys int
	err         error
}

// A project's file comes from anyone, and these limits keep it from making every ws command slow.
const (
	// maxKeys bounds the keys, sections and lists of a file. The decoder compares each key with all earlier keys.
	maxKeys = 10_000
	// maxUnknownKeys bounds the keys that strict mode is left to report. It goes over the whole file for each.
	maxUnknownKeys = 40
)

// decode reads the text twice. The first reading accepts any TOML, so its errors are errors of syntax. The second
// reading fills the document in strict mode, so its errors are unknown keys and values of the wrong type.
func (r *reader) decode(text []byte) (doc document) {
	if bytes.Count(text, []byte("="))+bytes.Count(text, []byte("[")) > maxKeys {
		r.err = fault.New(fault.Usage, "%s has more than %d keys, sections and lists", r.path, maxKeys).
			Next("shorten the file; a long script can go in a file of its own")
		return doc
	}
	var tree map[string]any
	if err := toml.Unmarshal(text, &tree); err != nil {
		r.explain(err, syntaxCause)
	} else {
		r.checkTree(nil, tree)
	}
	if r.err != nil {
		return doc
	}
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&doc)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		r.fail(line, "unknown key %.100q", strings.Join(unknown.Errors[0].Key(), "."))
	} else if err != nil {
		r.explain(err, typeCause)
	}
	return doc
}

// checkTree finds, at and beneath a key, the mistakes that the decoder passes over in silence: an empty string, a NUL,
// and two keys that differ only in letter case, of which the decoder would keep the last.
func (r *reader) checkTree(key toml.Key, value any) {
	path := strings.Join(key, ".")
	switch value := value.(type) {
	case string:
		mayBeEmpty := strings.EqualFold(path, "check.name") || strings.EqualFold(path, "check.dir")
		if value == "" && !mayBeEmpty {
			r.fail(r.lineOf(key[len(key)-1], `""`, `''`), "%s has an empty value; fill it in, or remove it", path)
		} else if strings.Contains(value, "\x00") {
			r.fail(r.lineOf(key[len(key)-1], `\u0000`, `\x00`), "%s holds a NUL, which no command or path can", path)
		}
	case []any:
		for _, item := range value {
			r.checkTree(key, item)
		}
	case map[string]any:
		r.checkTable(key, value)
	}
}

func (r *reader) checkTable(key toml.Key, table map[string]any) {
	spellings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		inner := append(slices.Clip(key), name)
		path := strings.Join(inner, ".")
		if other, seen := spellings[strings.ToLower(name)]; seen {
			line := max(r.lineOf(name, name), r.lineOf(other, other))
			r.fail(line, "%q is also spelled %q; spell them alike, or keep one", path, other)
		}
		spellings[strings.ToLower(name)] = name
		if typeAt(inner) != nil {
			r.checkTree(inner, table[name])
		} else if r.unknownKeys += countKeys(table[name]); r.unknownKeys > maxUnknownKeys {
			r.fail(r.lineOf(name, name), "unknown key %.100q, among many others", path)
		}
	}
}

// countKeys returns one for a value, and one more for each key or item inside it.
func countKeys(value any) int {
	inner, _ := value.([]any)
	if table, ok := value.(map[string]any); ok {
		inner = slices.Collect(maps.Values(table))
	}
	count := 1
	for _, item := range inner {
		count += countKeys(item)
	}
	return count
}

// typeAt returns the type of the document's field for a key, or nil if the key is unknown.
func typeAt(key toml.Key) reflect.Type {
	at := reflect.TypeFor[document]()
	for _, name := range key {
		if at.Kind() == reflect.Slice {
			at = at.Elem()
		}
		if at.Kind() == reflect.Map {
			at = at.Elem()
			continue
		}
		if at.Kind() != reflect.Struct {
			return nil
		}
		fields := slices.Collect(at.Fields())
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool {
			tag := f.Tag.Get("toml")
			return f.IsExported() && tag != "-" && strings.EqualFold(cmp.Or(tag, f.Name), name)
		})
		if i < 0 {
			return nil
		}
		at = fields[i].Type
	}
	return at
}

// explain records an error of the decoder, and quotes its line. cause gets that line, cut in two at the error's column,
// and returns "" if it has nothing better to say than the decoder does.
func (r *reader) explain(err error, cause func(key toml.Key, before, after string) string) {
	line, column, key := 1, 1, toml.Key(nil)
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = at.Position()
		key = at.Key()
	}
	text := r.lines[min(line, len(r.lines))-1]
	cut := min(column-1, len(text))
	message := cmp.Or(cause(key, text[:cut], text[cut:]), strings.TrimPrefix(err.Error(), "toml: "))
	r.fail(line, "%.200s, in %.200q", message, strings.TrimSpace(text))
}

// syntaxCause recognizes the common slips of typing and saving, where the decoder would speak of single bytes.
func syntaxCause(_ toml.Key, before, after string) string {
	char, size := utf8.DecodeRuneInString(after)
	switch {
	case !utf8.ValidString(after) || strings.Contains(after, "\x00"):
		return "this is not UTF-8 text; save the file as UTF-8"
	case size > 1:
		return fmt.Sprintf("unexpected character %U; retype it as a plain space, quote or letter", char)
	case regexp.MustCompile(`=(\s*|\s*\[|.*,)\s*\x00[A-Za-z]`).MatchString(before + "\x00" + after):
		return "strings must be quoted, and true and false are in lower case"
	}
	return ""
}

// typeCause says what a key takes, in the terms of the file, where the decoder would name Go's types.
func typeCause(key toml.Key, _, _ string) string {
	for typeAt(key) == nil { // the key leads into a value as if that were a section
		key = key[:len(key)-1]
	}
	wanted := map[reflect.Type]string{
		reflect.TypeFor[[]Check]():  "a [[check]] section",
		reflect.TypeFor[[]string](): "a list of strings, in [ ]",
		reflect.TypeFor[scalar]():   `a number, or a string such as "10m" or "2G"`,
		reflect.TypeFor[bool]():     "true or false, without quotes",
		reflect.TypeFor[string]():   "a string",
	}[typeAt(key)]
	return strings.Join(key, ".") + " must be " + cmp.Or(wanted, "a section, with its name in [ ] on a line of its own")
}

// fail records a mistake at a line. Of a long message it keeps the start, which names the key, and the end, which says
// what is wrong.
func (r *reader) fail(line int, format string, args ...any) {
	const kept = 250
	if r.err != nil {
		return
	}
	message := fmt.Sprintf(format, args...)
	if len(message) > 2*kept {
		message = strings.ToValidUTF8(message[:kept]+"…"+message[len(message)-kept:], "")
	}
	r.err = fault.New(fault.Usage, "%s:%d: %s", r.path, line, message).
		Next("correct that line; docs/configuration.md lists the keys")
}

// check records err, unless it is nil, as a mistake on the line that sets key to value.
func (r *reader) check(key, value string, err error) {
	if err != nil {
		r.fail(r.lineOf(key, value), "%s: %v", key, err)
	}
}

// lineOf searches the text for the line that gives key one of the values, because decoded values carry no position.
// Failing that, it returns the first line that mentions key, or else 1.
func (r *reader) lineOf(key string, values ...string) int {
	if r.err != nil {
		return 0 // only the first mistake is reported, so the search would be wasted
	}
	fold := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "_", "-") }
	singleQuotes := strings.NewReplacer(`'''`, `'`, `"""`, `"`)
	mention, isInKey := 0, false
	for n, text := range r.lines {
		text = singleQuotes.Replace(strings.TrimSpace(text))
		if text == "" || text[0] == '#' {
			continue
		}
		continuesList := strings.ContainsAny(text[:1], `"'{`)
		if isInKey = isInKey && continuesList || strings.Contains(fold(text), fold(key)); !isInKey {
			continue
		}
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(text, value) }) {
			return n + 1
		}
		mention = cmp.Or(mention, n+1)
	}
	return cmp.Or(mention, 1)
}

// lineOfCheck returns the line of the [[check]] heading with an index. If the checks are written without headings, it
// returns the first line that mentions them.
func (r *reader) lineOfCheck(index int) int {
	for n, text := range r.lines {
		if !strings.HasPrefix(strings.ToLower(strings.Join(strings.Fields(text), "")), "[[check]]") {
			continue
		}
		if index == 0 {
			return n + 1
		}
		index--
	}
	return r.lineOf("check")
}
