package diff

import (
	"cmp"
	"slices"
	"strings"
)

// Transplant takes the edits that turn base into edited, and makes them in onto, which is another version of base.
// Unlike in a merge, edits that only touch do not collide. Where edited and onto both changed a line, edited wins, and
// Transplant counts an overlap.
func Transplant(base, edited, onto []byte) (result []byte, overlaps int) {
	original := Split(base)
	theirs := replacements(original, Split(edited))
	others := replacements(original, Split(onto))
	removed := removedBy(theirs, len(original))
	others = slices.DeleteFunc(others, func(r replacement) bool {
		overlapping := slices.Contains(removed[r.from:r.to], true)
		at, found := slices.BinarySearchFunc(theirs, r, compareReplacements)
		isSame := found && slices.Equal(theirs[at].lines, r.lines)
		if overlapping && !isSame {
			overlaps++
		}
		return isSame || overlapping && !slices.Contains(removed[r.from:r.to], false)
	})
	all := slices.Concat(others, theirs)
	slices.SortStableFunc(all, compareReplacements)
	var out []string
	done := 0
	for _, r := range all {
		out = append(out, original[done:max(done, r.from)]...)
		out = append(out, r.lines...)
		done = max(done, r.to)
	}
	return joinWhole(append(out, original[done:]...)), overlaps
}

// replacement puts lines in the place of the original's lines [from, to).
type replacement struct {
	from, to int
	lines    []string
}

func compareReplacements(a, b replacement) int { return cmp.Or(a.from-b.from, a.to-b.to) }

// replacements returns the edits from original to lines. An edit that keeps the number of lines becomes one replacement
// for each line, so that changes to neighbouring lines stay apart.
func replacements(original, lines []string) (all []replacement) {
	for _, e := range Edits(original, lines) {
		if e.A1-e.A0 != e.B1-e.B0 {
			all = append(all, replacement{e.A0, e.A1, lines[e.B0:e.B1]})
			continue
		}
		for n := range e.A1 - e.A0 {
			all = append(all, replacement{e.A0 + n, e.A0 + n + 1, lines[e.B0+n : e.B0+n+1]})
		}
	}
	return all
}

// joinWhole joins lines, and adds a newline to any but the last that lacks one, so that two lines never run together.
func joinWhole(lines []string) (joined []byte) {
	for i, line := range lines {
		joined = append(joined, line...)
		if i < len(lines)-1 && !strings.HasSuffix(line, "\n") {
			joined = append(joined, '\n')
		}
	}
	return joined
}

// removedBy reports for each of an original's lines, and for its end, whether some replacements remove that line.
func removedBy(all []replacement, lineCount int) []bool {
	removed := make([]bool, lineCount+1)
	for _, r := range all {
		for line := r.from; line < r.to; line++ {
			removed[line] = true
		}
	}
	return removed
}
