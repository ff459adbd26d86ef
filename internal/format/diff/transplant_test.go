package diff

import (
	"strings"
	"testing"
)

func TestTransplant(t *testing.T) {
	lines := func(letters string) []byte { return []byte(strings.Join(strings.Split(letters, ""), "\n") + "\n") }
	// Digits are committed, small letters the user's, and capitals the task's.
	for _, c := range []struct {
		onto, base, edited, want string
		overlaps                 int
	}{
		{"12345", "1u345", "1u34T", "1234T", 0},
		{"123", "123u", "123uT", "123T", 0},
		{"123", "1u3", "1uT", "12T", 0},
		{"123", "1u3", "1T3", "1T3", 1},
		{"1234", "1uv4", "1uT4", "12T4", 1},
		{"123", "13", "1T3", "12T3", 0},
		{"123", "1u23", "123", "123", 0},
		{"123", "1uv23", "1uTv23", "1T23", 0},
		{"1T3", "13", "1T3", "1T3", 0},
	} {
		got, overlaps := Transplant(lines(c.base), lines(c.edited), lines(c.onto))
		if string(got) != string(lines(c.want)) || overlaps != c.overlaps {
			t.Errorf("%+v: got %q, with %d overlaps", c, got, overlaps)
		}
	}
}
