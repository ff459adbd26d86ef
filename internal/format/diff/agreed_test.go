package diff

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func linesOf(words string) []byte { return []byte(strings.ReplaceAll(words, " ", "\n") + "\n") }

func TestAgreed(t *testing.T) {
	for name, c := range map[string]struct{ edited, other, want string }{
		"the same edit":             {"1 u 3 4", "1 u 3 4", "1 u 3 4"},
		"an edit that one lacks":    {"1 u 3 4", "1 2 3 t", "1 2 3 4"},
		"an edit beside another":    {"1 u 3 4", "1 2 t 4", "1 2 3 4"},
		"one of two added lines":    {"1 2 3 4 u v", "1 2 3 4 u", "1 2 3 4 u"},
		"one of two blocks":         {"1 2 3 4 u } v }", "1 2 3 4 u }", "1 2 3 4 u }"},
		"more added lines":          {"1 2 3 4 u", "1 2 3 4 u v", "1 2 3 4 u"},
		"one line at two places":    {"u 1 2 3 4", "1 2 3 4 u", "1 2 3 4"},
		"one of two neighbours":     {"1 u v 4", "1 2 v 4", "1 2 v 4"},
		"one of two deletions":      {"1 4", "1 3 4", "1 3 4"},
		"two wordings":              {"1 u 3 4", "1 t 3 4", "1 u 3 4"},
		"two wordings of a part":    {"1 x u y 4", "1 x t y 4", "1 x u y 4"},
		"two wordings of new lines": {"1 2 3 4 u", "1 2 3 4 t", "1 2 3 4 u"},
		"a move that one lacks":     {"1 2 4 3", "t 1 2 3 4", "1 2 3 4"},
	} {
		got := Agreed(linesOf("1 2 3 4"), linesOf(c.edited), linesOf(c.other))
		if string(got) != string(linesOf(c.want)) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWithoutShared(t *testing.T) {
	const base, theirs = "1 2 3 4 5 6 7", "t 2 3 4 5 6"
	for name, c := range map[string]struct{ mine, written, want string }{
		"nothing is shared":           {"1 2 m 4 5 6 7", "t 2 m 4 w 6", "1 2 m 4 5 6 7"},
		"all is shared":               {theirs, "t 2 3 w 5 6", base},
		"mine has an edit of its own": {"t 2 m 4 5 6", "t 2 m 4 w 6", "1 2 m 4 5 6 7"},
		"one of two edits is shared":  {"1 2 3 4 5 6", "t 2 3 w 5 6", base},
		"a shared edit is taken back": {theirs, "1 2 3 4 5 6", "t 2 3 4 5 6 7"},
		"a shared edit is reworded":   {"t 2 3 4 5 6 7", "w 2 3 4 5 6", "t 2 3 4 5 6 7"},
		"a new edit is beside it":     {"t 2 3 4 5 6 7", "t w 3 4 5 6", "t 2 3 4 5 6 7"},
	} {
		got := WithoutShared(linesOf(base), linesOf(c.mine), linesOf(theirs), linesOf(c.written))
		if string(got) != string(linesOf(c.want)) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAgreedWithAllOrNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (text []byte) {
		for range random.IntN(16) {
			text = append(text, "abc\r\n\n\n"[random.IntN(7)])
		}
		return text
	}
	for range 1000 {
		base, edited := text(), text()
		for name, c := range map[string][2][]byte{
			"other is base":   {Agreed(base, edited, base), base},
			"other is edited": {Agreed(base, edited, edited), edited},
			"edited is base":  {Agreed(base, base, edited), base},
			"nothing added":   {WithoutInserted(edited, base, base), edited},
		} {
			if string(c[0]) != string(c[1]) {
				t.Fatalf("%s: %q and %q give %q", name, base, edited, c[0])
			}
		}
	}
}

func TestWithoutInserted(t *testing.T) {
	got := WithoutInserted(linesOf("t 1 two 3 u t staged"), linesOf("1 2 3 u v"), linesOf("t 1 two 3 u v t later"))
	if string(got) != string(linesOf("1 two 3 u staged")) {
		t.Errorf("got %q", got)
	}
}
