package tui

import (
	"slices"
	"strings"

	"github.com/ws/ws/review"
)

func (b *browser) askForQuery() {
	b.query = ""
	b.asking = &question{prompt: "/", then: func(query string) {
		b.query = query
		b.search(forward, true)
	}}
}

// search goes to the next hunk or name that contains the query. A fresh search may stay in the current hunk.
func (b *browser) search(direction int, fresh bool) {
	query := strings.ToLower(b.query)
	if query == "" {
		return
	}
	hunk := -1
	if n := b.current(); n.leaf {
		from := b.hunk
		if !fresh {
			from += direction
		}
		hunk = n.items[0].findHunk(query, from, direction)
	}
	if hunk < 0 {
		found := b.seek(direction, func(it *item) bool {
			hunk = it.firstMatch(query, direction)
			return hunk >= 0
		})
		if !found {
			return
		}
	}
	b.showMatch(hunk, query)
}

// showMatch scrolls to a hunk, and further if the query would be below the pane.
func (b *browser) showMatch(hunk int, query string) {
	const rowsAbove = 2
	b.hunk = hunk
	b.showHunk()
	at := slices.IndexFunc(b.rows[b.top:], func(r row) bool {
		return r.hunk == hunk && containsFold(r.old.Text+r.new.Text, query)
	})
	if at >= b.paneHeight() {
		b.top += at - rowsAbove
	}
}

// firstMatch returns the hunk at which a search that enters the item should stop, or -1 if nothing matches.
func (it *item) firstMatch(query string, direction int) int {
	if containsFold(it.name, query) {
		return 0
	}
	from := 0
	if direction == backward {
		from = max(len(it.load().Hunks)-1, 0)
	}
	return it.findHunk(query, from, direction)
}

// findHunk returns the nearest hunk that contains the query, or -1.
func (it *item) findHunk(query string, from, direction int) int {
	d := it.load()
	matches := func(l review.Line) bool { return containsFold(l.Text, query) }
	for hunk := from; hunk >= 0 && hunk < len(d.Hunks); hunk += direction {
		if slices.ContainsFunc(d.Lines(hunk, false), matches) {
			return hunk
		}
	}
	return -1
}

// containsFold reports whether s, in any letter case, contains query, which must be in lower case.
func containsFold(s, query string) bool { return strings.Contains(strings.ToLower(s), query) }
