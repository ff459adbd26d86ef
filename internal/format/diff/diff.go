// Package diff compares and merges text, line by line.
//
// Results depend only on the input, never on a clock, so a review and the apply after it agree. The time is close to
// linear on any input: a large problem is cut at the lines that occur exactly once on each side, and only small pieces
// go to the exact algorithm.
//
// A merge has three texts: the base that both sides started from, mine (the user's file) and theirs (the workspace's).
// Edits of the two sides collide if they overlap or touch, unless they give the same lines. For example, take a base
// with the lines a, b, c. If mine changes a and theirs changes c, the merge has both changes. If theirs changes b
// instead, the edits touch, and the merge has a conflict.
package diff

import (
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"
)

// Edit replaces the old lines [A0, A1) with the new lines [B0, B1).
type Edit struct{ A0, A1, B0, B1 int }

// Split cuts data into lines, each with its newline.
func Split(data []byte) []string { return SplitInto(nil, string(data)) }

// SplitInto is Split for a string, whose memory the lines share. It reuses the memory of an earlier result.
func SplitInto(earlier []string, s string) []string {
	return slices.AppendSeq(slices.Grow(earlier[:0], strings.Count(s, "\n")+1), strings.Lines(s))
}

// Edits returns the edits that turn the lines a into the lines b, in order.
func Edits(a, b []string) []Edit {
	all := trimCommon(a, b)
	removed := all.A1 - all.A0
	added := all.B1 - all.B0
	switch {
	case removed == 0 && added == 0:
		return nil
	case removed == 0, added == 0, removed == 1 && added == 1:
		return []Edit{all}
	}
	x, y := shared(a[all.A0:all.A1], b[all.B0:all.B1])
	var edits []Edit
	i := all.A0
	j := all.B0
	gapTo := func(ai, bj int) {
		if ai > i || bj > j {
			edits = append(edits, Edit{i, ai, j, bj})
		}
		i = ai + 1
		j = bj + 1
	}
	match(x, y, 0, func(p, q token) { gapTo(all.A0+int(p.line), all.B0+int(q.line)) })
	gapTo(all.A1, all.B1)
	return slide(edits, a, b)
}

// trimCommon returns one edit that covers everything except the lines that a and b share at their start and end.
func trimCommon(a, b []string) Edit {
	e := Edit{0, len(a), 0, len(b)}
	for e.A0 < e.A1 && e.B0 < e.B1 && a[e.A0] == b[e.B0] {
		e.A0++
		e.B0++
	}
	for e.A0 < e.A1 && e.B0 < e.B1 && a[e.A1-1] == b[e.B1-1] {
		e.A1--
		e.B1--
	}
	return e
}

// token is one line: an ID that equal lines share, and the line's index.
type token struct{ id, line int32 }

// shared turns both sides into tokens. It drops the lines that only one side has, since those can't match anything.
func shared(a, b []string) (x, y []token) {
	ids := make(map[string]int32, len(a))
	x = make([]token, len(a))
	for i, line := range a {
		id, seen := ids[line]
		if !seen {
			id = int32(len(ids))
			ids[line] = id
		}
		x[i] = token{id, int32(i)}
	}
	inB := make([]bool, len(ids))
	for j, line := range b {
		if id, ok := ids[line]; ok {
			y = append(y, token{id, int32(j)})
			inB[id] = true
		}
	}
	return slices.DeleteFunc(x, func(t token) bool { return !inB[t.id] }), y
}

const (
	exactSize = 600 // the most lines for the exact algorithm, whose time is quadratic
	maxCuts   = 8   // rounds of cutting at unique lines, each linear
)

// match calls pair for each element of a common subsequence of x and y, in order.
func match(x, y []token, depth int, pair func(p, q token)) {
	for len(x) > 0 && len(y) > 0 && x[0].id == y[0].id {
		pair(x[0], y[0])
		x = x[1:]
		y = y[1:]
	}
	n := len(x)
	m := len(y)
	for n > 0 && m > 0 && x[n-1].id == y[m-1].id {
		n--
		m--
	}
	if n > 0 && m > 0 {
		matchMiddle(x[:n], y[:m], depth, pair)
	}
	for k := range len(x) - n {
		pair(x[n+k], y[m+k])
	}
}

func matchMiddle(x, y []token, depth int, pair func(p, q token)) {
	if len(x)+len(y) <= exactSize {
		for _, at := range exact(x, y) {
			pair(x[at[0]], y[at[1]])
		}
		return
	}
	var cuts [][2]int
	if depth < maxCuts {
		cuts = anchors(x, y)
	}
	if len(cuts) == 0 {
		matchWindows(x, y, pair)
		return
	}
	i, j := 0, 0
	for _, at := range cuts {
		match(x[i:at[0]], y[j:at[1]], depth+1, pair)
		pair(x[at[0]], y[at[1]])
		i = at[0] + 1
		j = at[1] + 1
	}
	match(x[i:], y[j:], depth+1, pair)
}

// matchWindows handles text without unique lines by moving a small window along it.
func matchWindows(x, y []token, pair func(p, q token)) {
	for len(x) > 0 && len(y) > 0 {
		if x[0].id == y[0].id {
			pair(x[0], y[0])
			x = x[1:]
			y = y[1:]
			continue
		}
		n := min(len(x), exactSize/4)
		m := min(len(y), exactSize/4)
		pairs := exact(x[:n], y[:m])
		pairs = pairs[:(len(pairs)+1)/2] // the later ones are distorted by the window's edge
		for _, at := range pairs {
			pair(x[at[0]], y[at[1]])
		}
		if len(pairs) > 8 {
			last := pairs[len(pairs)-1]
			n = last[0] + 1
			m = last[1] + 1
		}
		x = x[n:]
		y = y[m:]
	}
}

// exact returns the positions of a longest common subsequence.
func exact(x, y []token) (pairs [][2]int) {
	letters := map[int32]rune{}
	spell := func(tokens []token) []rune {
		word := make([]rune, len(tokens))
		for i, t := range tokens {
			if letters[t.id] == 0 {
				letters[t.id] = rune(len(letters) + 1)
			}
			word[i] = letters[t.id]
		}
		return word
	}
	i, j := 0, 0
	for _, d := range new(diffmatchpatch.DiffMatchPatch).DiffMainRunes(spell(x), spell(y), false) { // no timeout
		for range utf8.RuneCountInString(d.Text) {
			switch d.Type {
			case diffmatchpatch.DiffEqual:
				pairs = append(pairs, [2]int{i, j})
				i++
				j++
			case diffmatchpatch.DiffDelete:
				i++
			default:
				j++
			}
		}
	}
	return pairs
}

// anchors returns the positions of the longest sequence of lines that occur once in x and once in y, in the same order.
func anchors(x, y []token) [][2]int {
	type occurrences struct{ inX, inY, at int32 }
	seen := make(map[int32]occurrences, len(x))
	for _, t := range x {
		s := seen[t.id]
		s.inX++
		seen[t.id] = s
	}
	for j, t := range y {
		s := seen[t.id]
		s.inY++
		s.at = int32(j)
		seen[t.id] = s
	}
	type link struct{ i, j, previous int }
	var links []link
	var piles []int
	for i, t := range x {
		if s := seen[t.id]; s.inX == 1 && s.inY == 1 {
			pile := sort.Search(len(piles), func(p int) bool { return links[piles[p]].j > int(s.at) })
			l := link{i, int(s.at), -1}
			if pile > 0 {
				l.previous = piles[pile-1]
			}
			if pile == len(piles) {
				piles = append(piles, 0)
			}
			piles[pile] = len(links)
			links = append(links, l)
		}
	}
	if len(piles) == 0 {
		return nil
	}
	run := make([][2]int, len(piles))
	at := piles[len(piles)-1]
	for k := len(run) - 1; k >= 0; k-- {
		run[k] = [2]int{links[at].i, links[at].j}
		at = links[at].previous
	}
	return run
}

// slide moves each plain insertion or deletion as far down as it will go, so that the same change is always described
// by the same edit.
func slide(edits []Edit, a, b []string) (slid []Edit) {
	for k, e := range edits {
		if n := len(slid); n > 0 && slid[n-1].A1 == e.A0 {
			e.A0 = slid[n-1].A0
			e.B0 = slid[n-1].B0
			slid = slid[:n-1]
		}
		limit := len(a)
		if k+1 < len(edits) {
			limit = edits[k+1].A0
		}
		for e.A1 < limit && canSlide(e, a, b) {
			e = Edit{e.A0 + 1, e.A1 + 1, e.B0 + 1, e.B1 + 1}
		}
		slid = append(slid, e)
	}
	return slid
}

// canSlide reports whether e only inserts or only deletes, and the line after the edit equals the edit's first line.
func canSlide(e Edit, a, b []string) bool {
	if e.A0 == e.A1 && b[e.B0] == b[e.B1] {
		return true
	}
	return e.B0 == e.B1 && a[e.A0] == a[e.A1]
}

// Apply returns the lines a with some edits made. The edits must be a subset of Edits(a, b), in order.
func Apply(a, b []string, edits []Edit) (out []string) {
	at := 0
	for _, e := range edits {
		out = append(out, a[at:e.A0]...)
		out = append(out, b[e.B0:e.B1]...)
		at = e.A1
	}
	return append(out, a[at:]...)
}
