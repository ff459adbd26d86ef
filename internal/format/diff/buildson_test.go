package diff

import (
	"strings"
	"testing"
)

func TestBuildsOn(t *testing.T) {
	text := func(words string) []byte { return []byte(strings.ReplaceAll(words, " ", "\n") + "\n") }
	for name, c := range map[string]struct {
		edited, later string
		want          bool
	}{
		"an edit elsewhere":              {"u 2 3 4", "u 2 3 t", true},
		"an edit of the base":            {"u 2 3 4", "1 2 3 t", false},
		"a line after the added one":     {"1 2 3 4 u", "1 2 3 4 u t", true},
		"a line instead of it":           {"1 2 3 4 u", "1 2 3 4 t", false},
		"the next line changed":          {"1 u 3 4", "1 u t 4", true},
		"the replaced line is back":      {"1 u 3 4", "1 2 u 3 4", false},
		"a deleted line edited":          {"1 3 4", "1 t 3 4", false},
		"a deletion, and a line after u": {"2 3 4 u", "2 3 4 u t", true},
		"only one of two edits":          {"v 2 3 4 u", "1 2 3 4 u t", false},
	} {
		if got := BuildsOn(text("1 2 3 4"), text(c.edited), text(c.later)); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
