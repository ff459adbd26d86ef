package policy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The decoder can refuse unknown keys itself, but it first words an error for
// every one of them, each at the cost of the whole file. This stops at the first.
// It also finds what the decoder would pass over in silence.

// knownKeys adds to keys the dotted, lower-case path of each field of a struct.
func knownKeys(keys map[string]bool, prefix string, table reflect.Type) {
	for field := range table.Fields() {
		name := field.Tag.Get("toml")
		if name == "-" {
			continue
		}
		if name == "" {
			name = strings.ToLower(field.Name)
		}
		keys[prefix+name] = true
		inner := field.Type
		if inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Map {
			name += "." + anyName
			keys[prefix+name] = true
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			knownKeys(keys, prefix+name+".", inner)
		}
	}
}

// anyName stands for the name of an agent's table.
const anyName = "*"

func withAnyName(path string) string {
	parts := strings.Split(path, ".")
	if parts[0] == "agent" && len(parts) > 1 {
		parts[1] = anyName
	}
	return strings.Join(parts, ".")
}

// keyFinder looks through a document for a key or value that would have no effect.
type keyFinder struct {
	parser    unstable.Parser
	known     map[string]bool
	spellings map[string]string // of the keys so far, by their lower case

	mistake string
	line    int // 0 until one is found
}

// firstMistake returns a complaint and its line, or line 0 if it has none.
// It leaves bad syntax for the decoder to report.
func firstMistake(text []byte) (mistake string, line int) {
	f := keyFinder{known: map[string]bool{}, spellings: map[string]string{}}
	knownKeys(f.known, "", reflect.TypeFor[document]())
	f.parser.Reset(text)
	table := ""
	for f.line == 0 && f.parser.NextExpression() {
		expression := f.parser.Expression()
		if expression.Kind == unstable.KeyValue {
			f.checkValue(table, expression)
		} else {
			table = f.checkKey("", expression)
		}
		if expression.Kind == unstable.ArrayTable {
			f.startTable(table)
		}
	}
	return f.mistake, f.line
}

func (f *keyFinder) fail(place unstable.Range, format string, args ...any) {
	f.mistake = fmt.Sprintf(format, args...)
	f.line = f.parser.Shape(place).Start.Line
}

// startTable forgets the keys of the last table in a list, since the next has its own.
func (f *keyFinder) startTable(prefix string) {
	maps.DeleteFunc(f.spellings, func(_, path string) bool { return strings.HasPrefix(path, prefix) })
}

// checkKey returns the prefix of the keys beneath node.
func (f *keyFinder) checkKey(prefix string, node *unstable.Node) string {
	var parts []string
	var place unstable.Range
	for key := node.Key(); key.Next(); {
		parts = append(parts, string(key.Node().Data))
		place = key.Node().Raw
	}
	path := prefix + strings.Join(parts, ".")
	folded := strings.ToLower(path)
	earlier, seen := f.spellings[folded]
	switch {
	case !f.known[withAnyName(folded)]:
		f.fail(place, "unknown key %.100q", path)
	case seen && earlier != path: // the decoder ignores case, and would keep only the last
		f.fail(place, "%q is the same key as %q above; spell them alike", path, earlier)
	}
	f.spellings[folded] = path
	return path + "."
}

func (f *keyFinder) checkValue(prefix string, node *unstable.Node) {
	if node.Kind == unstable.KeyValue {
		prefix = f.checkKey(prefix, node)
		node = node.Value()
	}
	if node.Kind == unstable.String && f.line == 0 {
		f.checkString(strings.TrimSuffix(prefix, "."), node)
	}
	if node.Kind == unstable.InlineTable {
		f.startTable(prefix)
	}
	if node.Kind != unstable.Array && node.Kind != unstable.InlineTable {
		return
	}
	for child := node.Children(); f.line == 0 && child.Next(); {
		f.checkValue(prefix, child.Node())
	}
}

func (f *keyFinder) checkString(key string, node *unstable.Node) {
	mayBeEmpty := strings.EqualFold(key, "check.name") || strings.EqualFold(key, "check.dir")
	switch {
	case len(node.Data) == 0 && !mayBeEmpty:
		f.fail(node.Raw, "%s has an empty value; fill it in, or remove it", key)
	case slices.Contains(node.Data, 0):
		f.fail(node.Raw, "%s holds a NUL, which no command or path can", key)
	}
}
