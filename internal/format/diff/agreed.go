package diff

import (
	"bytes"
	"slices"
	"strconv"
)

// Agreed returns base with only those edits of edited that other makes too. A line is added if both add it at one
// place, and removed if both remove it. Where other has an edit in different words, the edit of edited is made whole,
// because its removals alone would give a text that nobody wrote.
func Agreed(base, edited, other []byte) []byte {
	original := Split(base)
	edits := replacements(original, Split(edited))
	others := replacements(original, Split(other))
	otherRemoves := removedBy(others, len(original))
	place := places(removedBy(edits, len(original)), otherRemoves)
	added, otherAdded := addedBy(edits, place), addedBy(others, place)
	isShared, isOthersShared := kept(added, otherAdded)
	hasOwnWords := map[[2]int]bool{} // the parts of the original at which other adds a line that edited lacks
	for _, r := range others {
		if slices.Contains(isOthersShared[:len(r.lines)], false) {
			for _, part := range r.parts() {
				hasOwnWords[part] = true
			}
		}
		isOthersShared = isOthersShared[len(r.lines):]
	}
	var out []string
	done := 0
	for _, r := range edits {
		out = append(out, original[done:r.from]...)
		done = r.to
		shared := isShared[:len(r.lines)]
		isShared = isShared[len(r.lines):]
		isReworded := slices.ContainsFunc(r.parts(), func(part [2]int) bool { return hasOwnWords[part] })
		if isReworded && slices.Contains(shared, false) {
			out = append(out, r.lines...)
			continue
		}
		out = append(out, pick(original[r.from:r.to], otherRemoves[r.from:r.to], false)...)
		out = append(out, pick(r.lines, shared, true)...)
	}
	return joinWhole(append(out, original[done:]...))
}

// WithoutInserted returns text without those of its lines that edited has inserted into base. Lines that replace others
// stay.
func WithoutInserted(text, base, edited []byte) []byte {
	lines, editedLines := Split(text), Split(edited)
	isInserted := make([]bool, len(editedLines))
	for _, e := range Edits(Split(base), editedLines) {
		for line := e.B0; line < e.B1; line++ {
			isInserted[line] = e.A0 == e.A1
		}
	}
	isInEdited, isInText := kept(lines, editedLines)
	isInserted = pick(isInserted, isInText, true) // now has one element for each line that text and edited share
	var out []string
	for i, line := range lines {
		if !isInEdited[i] || !isInserted[0] {
			out = append(out, line)
		}
		if isInEdited[i] {
			isInserted = isInserted[1:]
		}
	}
	return joinWhole(out)
}

// parts returns the range of each line that r replaces, or the empty range at which r inserts. Two replacements
// overlap if they have a part in common.
func (r replacement) parts() (parts [][2]int) {
	if r.from == r.to {
		return [][2]int{{r.from, r.to}}
	}
	for line := r.from; line < r.to; line++ {
		parts = append(parts, [2]int{line, line + 1})
	}
	return parts
}

// places numbers the positions in an original, so that two have the same number if only removed lines lie between them.
func places(oneRemoves, otherRemoves []bool) []int {
	place := make([]int, len(oneRemoves))
	for i := 1; i < len(place); i++ {
		place[i] = place[i-1]
		if !oneRemoves[i-1] && !otherRemoves[i-1] {
			place[i]++
		}
	}
	return place
}

// addedBy returns the lines that some replacements add. Each starts with its place, so that it matches only there.
func addedBy(all []replacement, place []int) (lines []string) {
	for _, r := range all {
		for _, line := range r.lines {
			lines = append(lines, strconv.Itoa(place[r.from])+" "+line)
		}
	}
	return lines
}

// kept reports for each line of a, and for each line of b, whether the edits from a to b leave that line alone.
func kept(a, b []string) (inA, inB []bool) {
	inA, inB = slices.Repeat([]bool{true}, len(a)), slices.Repeat([]bool{true}, len(b))
	for _, e := range Edits(a, b) {
		clear(inA[e.A0:e.A1])
		clear(inB[e.B0:e.B1])
	}
	return inA, inB
}

// pick returns the elements whose marks are as wanted.
func pick[T any](all []T, marks []bool, wanted bool) (picked []T) {
	for i, element := range all {
		if marks[i] == wanted {
			picked = append(picked, element)
		}
	}
	return picked
}

// WithoutShared chooses the base for a merge of mine with written. Both come from base: theirs is base with one side's
// edits, and written is what that side made of the merge of mine and theirs. mine would do as the base, except that it
// can hold copies of that side's edits. Taking such a copy out of mine later would then take the edit out of the merge.
//
// So the result is mine without those edits of theirs that written still has. It is mine itself if there are none, or
// if a merge from such a base would not give written.
func WithoutShared(base, mine, theirs, written []byte) []byte {
	shared := Agreed(base, Agreed(base, theirs, written), mine)
	own, conflicts := Merge(shared, mine, base, Neither)
	if conflicts > 0 || bytes.Equal(own, mine) {
		return mine
	}
	if merged, conflicts := Merge(own, mine, written, Neither); conflicts > 0 || !bytes.Equal(merged, written) {
		return mine
	}
	return own
}
