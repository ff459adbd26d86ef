//go:build unix

package policy

import (
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The decoder can refuse unknown keys itself, but it first words an error for
// every one of them, each at the cost of the whole file. This stops at the first.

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
		if inner.Kind() == reflect.Struct {
			knownKeys(keys, prefix+name+".", inner)
		}
	}
}

// keyFinder looks through a document for a key that nothing reads.
type keyFinder struct {
	parser unstable.Parser
	known  map[string]bool

	unknown string
	line    int // 0 until one is found
}

// firstUnknownKey returns a key and its line, or line 0 if all keys are known.
// It leaves bad syntax for the decoder to report.
func firstUnknownKey(text []byte) (key string, line int) {
	f := keyFinder{known: map[string]bool{}}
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
	}
	return f.unknown, f.line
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
	if !f.known[strings.ToLower(path)] {
		f.unknown = path
		f.line = f.parser.Shape(place).Start.Line
	}
	return path + "."
}

func (f *keyFinder) checkValue(prefix string, node *unstable.Node) {
	if node.Kind == unstable.KeyValue {
		prefix = f.checkKey(prefix, node)
		node = node.Value()
	}
	if node.Kind != unstable.Array && node.Kind != unstable.InlineTable {
		return
	}
	for child := node.Children(); f.line == 0 && child.Next(); {
		f.checkValue(prefix, child.Node())
	}
}
