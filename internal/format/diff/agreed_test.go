package diff

import (
	"strings"
	"testing"
)

func TestAgreed(t *testing.T) {
	text := func(words string) []byte { return []byte(strings.ReplaceAll(words, " ", "\n") + "\n") }
	for name, c := range map[string]struct{ edited, other, want string }{
		"the same edit":          {"1 u 3 4", "1 u 3 4", "1 u 3 4"},
		"an edit that one lacks": {"1 u 3 4", "1 2 3 t", "1 2 3 4"},
		"one of two added lines": {"1 2 3 4 u v", "1 2 3 4 u t", "1 2 3 4 u"},
		"one of two neighbours":  {"1 u v 4", "1 2 v 4", "1 2 v 4"},
		"one of two deletions":   {"1 4", "1 3 4", "1 3 4"},
		"two rewordings":         {"1 u 3 4", "1 t 3 4", "1 3 4"},
		"other line endings":     {"u 2 3 v", "u\r 2\r 3\r 4\r", "u 2 3 4"},
	} {
		if got := Agreed(text("1 2 3 4"), text(c.edited), text(c.other)); string(got) != string(text(c.want)) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
