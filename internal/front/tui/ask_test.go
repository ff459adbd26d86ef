package tui

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// twoFiles changes lines 2, 4 and 18 of f, which makes two hunks, and adds g.
func twoFiles() *review.Review {
	var old strings.Builder
	for n := 1; n <= 20; n++ {
		fmt.Fprintf(&old, "<%d>\n", n)
	}
	changed := strings.NewReplacer("<2>", "two", "<4>", "four", "<18>", "eighteen").Replace(old.String())
	r := review.Of(plan.Recorded([]overlay.Entry{
		{
			Path:   "/p/f",
			Before: overlay.WithData(0o644, []byte(old.String())),
			After:  overlay.WithData(0o644, []byte(changed)),
		},
		{Path: "/p/g", After: overlay.WithData(0o644, []byte("new\n"))},
	}, plan.Options{Root: "/p"}))
	r.ClassifyTracked()
	return r
}

func TestAnswersBecomeAChoice(t *testing.T) {
	for answers, want := range map[string]string{
		"y y y":     "skip [], keep []",
		"a n":       "skip [/p/g], keep []",
		"d y":       "skip [/p/f], keep []",
		"n y y":     "skip [], keep [eighteen]",
		"s n y n y": "skip [], keep [four]",
		"? y q":     "skip [/p/g], keep [two four]",
		"y":         "skip [/p/g], keep [two four]",
		"n n n":     "nothing",
	} {
		choice, err := ask(
			twoFiles(),
			review.Style{Context: 3},
			strings.NewReader(strings.ReplaceAll(answers, " ", "\n")),
			io.Discard,
		)
		got := "nothing"
		if choice != nil {
			kept := regexp.MustCompile(`[a-z]+`).FindAllString(string(choice.Partial["/p/f"]), -1)
			got = fmt.Sprintf("skip %v, keep %v", choice.Skip, kept)
		}
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", answers, got, err, want)
		}
	}
}
