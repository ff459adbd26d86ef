package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ws/ws/overlay"
)

func numbered(prefix string, from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintln(&text, prefix, n)
	}
	return text.String()
}

// renames classifies the deletion of some files and the addition of others.
func renames(deleted, added map[string]string) map[string]string {
	var entries []overlay.Entry
	for name, text := range deleted {
		entries = append(entries, overlay.Entry{Path: "/p/" + name, Before: overlay.WithData(0o644, []byte(text))})
	}
	for name, text := range added {
		entries = append(entries, overlay.Entry{Path: "/p/" + name, After: overlay.WithData(0o644, []byte(text))})
	}
	overlay.Sort(entries)
	r := Recorded(entries, Options{Root: "/p"})
	r.ClassifyTracked()
	found := map[string]string{}
	for _, c := range r.Changes {
		if c.From != nil {
			found[r.Name(c.Path)] = fmt.Sprint(r.Name(c.From.Path), " ", c.Similarity)
		}
	}
	return found
}

func TestRenamesPairTheMostAlike(t *testing.T) {
	licence := numbered("licence", 1000, 1300)
	got := renames(map[string]string{
		"long": licence + numbered("long", 1000, 2000), "rival": licence + numbered("rival", 1000, 2000),
		"short": "one\ntwo\nsix\nten\n", "faint": numbered("faint", 1000, 2000),
	}, map[string]string{
		"longer":  licence + numbered("long", 1100, 2100),
		"shorter": "one\ntwo\nsix\n",
		"fainter": numbered("faint", 1600, 2600),
	})
	if want := "map[longer:long 92 shorter:short 75]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func BenchmarkLargeRenames(b *testing.B) {
	deleted, added := map[string]string{}, map[string]string{}
	for n := range 100 {
		deleted[fmt.Sprint("d/", n)] = numbered(fmt.Sprint(n), 0, 50_000)
		added[fmt.Sprint("e/", n)] = numbered(fmt.Sprint(n), 1, 50_000)
	}
	for b.Loop() {
		if found := renames(deleted, added); len(found) != len(added) {
			b.Fatalf("%d renames", len(found))
		}
	}
}
