package diff

import (
	"bytes"
	"slices"
	"strings"
)

// Side says how to settle overlapping edits.
type Side int

const (
	Neither Side = iota // write both, between markers
	Mine
	Theirs
)

const (
	markMine   = "<<<<<<< mine"
	markMiddle = "======="
	markTheirs = ">>>>>>> workspace"
	// markDeleted stands for markTheirs when that side is no file, rather than an empty one.
	markDeleted = markTheirs + " (deleted the file)"
)

// Merge combines two sets of edits to base, and counts the places where they
// overlap or touch without being the same. prefer settles those.
func Merge(base, mine, theirs []byte, prefer Side) (merged []byte, conflicts int) {
	original, texts := Split(base), [2][]string{Split(mine), Split(theirs)}
	edits := [2][]Edit{Edits(original, texts[0]), Edits(original, texts[1])}
	var out []string
	var shift [2]int // how far each side's lines have moved by now
	done := 0
	for len(edits[0])+len(edits[1]) > 0 {
		start := len(original)
		for _, list := range edits {
			if len(list) > 0 {
				start = min(start, list[0].A0)
			}
		}
		end, before := start, shift
		var touched [2]bool
		for grew := true; grew; {
			grew = false
			for side := range edits {
				for ; len(edits[side]) > 0 && edits[side][0].A0 <= end; edits[side] = edits[side][1:] {
					e := edits[side][0]
					end, shift[side], touched[side], grew = max(end, e.A1), e.B1-e.A1, true, true
				}
			}
		}
		ours, others := texts[0][start+before[0]:end+shift[0]], texts[1][start+before[1]:end+shift[1]]
		out, done = append(out, original[done:start]...), end
		collide := touched[0] && touched[1] && !slices.Equal(ours, others)
		switch {
		case collide && prefer == Neither:
			out = appendConflict(out, ours, others)
		case !touched[0] || collide && prefer == Theirs:
			out = append(out, others...)
		default:
			out = append(out, ours...)
		}
		if collide {
			conflicts++
		}
	}
	return []byte(strings.Join(append(out, original[done:]...), "")), conflicts
}

// Conflict sets two whole texts between markers, leaving out what they start and end with alike.
func Conflict(mine, theirs []byte) []byte {
	return []byte(strings.Join(appendConflict(nil, Split(mine), Split(theirs)), ""))
}

// ConflictWithDeletion sets a whole text against the deletion of its file.
func ConflictWithDeletion(mine []byte) []byte {
	lines := appendConflict(nil, Split(mine), nil)
	lines[len(lines)-1] = markDeleted + "\n"
	return []byte(strings.Join(lines, ""))
}

// MarksDeletion reports whether text holds a conflict that ConflictWithDeletion wrote.
func MarksDeletion(text []byte) bool { return bytes.Contains(text, []byte("\n"+markDeleted)) }

func appendConflict(out, mine, theirs []string) []string {
	for len(mine) > 0 && len(theirs) > 0 && mine[0] == theirs[0] {
		out, mine, theirs = append(out, mine[0]), mine[1:], theirs[1:]
	}
	n, m := len(mine), len(theirs)
	for n > 0 && m > 0 && mine[n-1] == theirs[m-1] {
		n, m = n-1, m-1
	}
	mark := func(marker string) {
		if len(out) > 0 && !strings.HasSuffix(out[len(out)-1], "\n") {
			out = append(out, "\n")
		}
		out = append(out, marker+"\n")
	}
	mark(markMine)
	out = append(out, mine[:n]...)
	mark(markMiddle)
	out = append(out, theirs[:m]...)
	mark(markTheirs)
	return append(out, mine[n:]...)
}

// HasMarkers reports whether text holds a marker that Merge writes.
func HasMarkers(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line := string(bytes.TrimRight(line, "\r\n")); line == markMine || line == markTheirs || line == markDeleted {
			return true
		}
	}
	return false
}

// Settle replaces each marked conflict with one of its sides.
func Settle(text []byte, keep Side) (settled []byte) {
	inside := Neither
	for line := range bytes.Lines(text) {
		switch bare := string(bytes.TrimRight(line, "\r\n")); {
		case bare == markMine:
			inside = Mine
		case bare == markMiddle && inside == Mine:
			inside = Theirs
		case bare == markTheirs || bare == markDeleted:
			inside = Neither
		case inside == Neither || inside == keep:
			settled = append(settled, line...)
		}
	}
	return settled
}
