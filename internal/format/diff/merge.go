package diff

import (
	"bytes"
	"slices"
	"strings"
)

// Side names the side of a merge that wins where edits collide.
type Side int

const (
	Neither Side = iota // write both sides, between conflict markers
	Mine                // the user's file
	Theirs              // the workspace's file
)

const (
	markMine   = "<<<<<<< mine"
	markMiddle = "======="
	markTheirs = ">>>>>>> workspace"
	// markDeleted replaces markTheirs when the workspace has deleted the file, as opposed to emptying it.
	markDeleted = markTheirs + " (deleted the file)"
)

// Merge combines the edits from base to mine with the edits from base to theirs. It counts the places where edits
// overlap or touch without being the same, and settles each such conflict as prefer says.
func Merge(base, mine, theirs []byte, prefer Side) (merged []byte, conflicts int) {
	return merge(base, mine, theirs, func(out, myLines, theirLines []string) []string {
		switch prefer {
		case Mine:
			return append(out, myLines...)
		case Theirs:
			return append(out, theirLines...)
		}
		return appendConflict(out, myLines, theirLines)
	})
}

// Union is like Merge, but where edits collide it keeps the lines of both sides, mine first, without markers.
func Union(base, mine, theirs []byte) []byte {
	merged, _ := merge(base, mine, theirs, func(out, myLines, theirLines []string) []string {
		return appendBoth(out, myLines, theirLines, [3]string{})
	})
	return merged
}

// merge does the work of Merge and Union. For each collision it calls settle, which appends lines to the output.
func merge(base, mine, theirs []byte, settle func(out, mine, theirs []string) []string) (merged []byte, conflicts int) {
	original := Split(base)
	myVersion := newVersion(original, mine)
	theirVersion := newVersion(original, theirs)
	var out []string
	done := 0
	for len(myVersion.edits)+len(theirVersion.edits) > 0 {
		start := min(myVersion.nextEdit(len(original)), theirVersion.nextEdit(len(original)))
		myVersion.beginRegion(start)
		theirVersion.beginRegion(start)
		// An edit of one side can stretch the region to meet another of the other's.
		end := start
		for myVersion.hasEditBy(end) || theirVersion.hasEditBy(end) {
			end = myVersion.absorb(end)
			end = theirVersion.absorb(end)
		}
		myLines := myVersion.region(end)
		theirLines := theirVersion.region(end)
		out = append(out, original[done:start]...)
		done = end
		collide := myVersion.touched && theirVersion.touched && !slices.Equal(myLines, theirLines)
		switch {
		case collide:
			out = settle(out, myLines, theirLines)
			conflicts++
		case !myVersion.touched:
			out = append(out, theirLines...)
		default:
			out = append(out, myLines...)
		}
	}
	return []byte(strings.Join(append(out, original[done:]...), "")), conflicts
}

// version is one side of a merge. The merge goes through the original one region at a time, where a region is a run of
// lines covered by edits that overlap or touch.
type version struct {
	lines []string
	edits []Edit // the edits that are not part of any region yet
	shift int    // how far the edits so far have moved this side's lines from the original's

	first   int  // the index in lines at which the current region starts
	touched bool // this side has an edit in the current region
}

func newVersion(original []string, text []byte) version {
	lines := Split(text)
	return version{lines: lines, edits: Edits(original, lines)}
}

// nextEdit returns the original line at which the next edit starts, or none if there is no edit left.
func (v *version) nextEdit(none int) int {
	if len(v.edits) == 0 {
		return none
	}
	return v.edits[0].A0
}

func (v *version) beginRegion(start int) {
	v.first = start + v.shift
	v.touched = false
}

func (v *version) hasEditBy(end int) bool { return len(v.edits) > 0 && v.edits[0].A0 <= end }

// absorb adds to the current region the edits that overlap or touch it, and returns the region's new end.
func (v *version) absorb(end int) int {
	for v.hasEditBy(end) {
		e := v.edits[0]
		v.edits = v.edits[1:]
		v.shift = e.B1 - e.A1
		v.touched = true
		end = max(end, e.A1)
	}
	return end
}

// region returns this side's lines for the current region, which ends at line end of the original.
func (v *version) region(end int) []string { return v.lines[v.first : end+v.shift] }

// Conflict returns two texts as one conflict, for when they have no base. The lines that they share at their start and
// end stay outside the markers.
func Conflict(mine, theirs []byte) []byte {
	return []byte(strings.Join(appendConflict(nil, Split(mine), Split(theirs)), ""))
}

// ConflictWithDeletion returns a conflict between the user's whole text and the workspace's deletion of the file.
func ConflictWithDeletion(mine []byte) []byte {
	lines := appendConflict(nil, Split(mine), nil)
	lines[len(lines)-1] = markDeleted + "\n"
	return []byte(strings.Join(lines, ""))
}

// MarksDeletion reports whether text holds a conflict that ConflictWithDeletion wrote.
func MarksDeletion(text []byte) bool { return bytes.Contains(text, []byte("\n"+markDeleted)) }

func appendConflict(out, mine, theirs []string) []string {
	return appendBoth(out, mine, theirs, [3]string{markMine, markMiddle, markTheirs})
}

// appendBoth appends both sides of a collision. The lines that they share at their start and end are appended once. The
// rest of each side goes between the markers, of which any that is "" is left out.
func appendBoth(out, mine, theirs []string, markers [3]string) []string {
	for len(mine) > 0 && len(theirs) > 0 && mine[0] == theirs[0] {
		out = append(out, mine[0])
		mine = mine[1:]
		theirs = theirs[1:]
	}
	n := len(mine)
	m := len(theirs)
	for n > 0 && m > 0 && mine[n-1] == theirs[m-1] {
		n--
		m--
	}
	mark := func(marker string) {
		if len(out) > 0 && !strings.HasSuffix(out[len(out)-1], "\n") {
			out = append(out, "\n")
		}
		if marker != "" {
			out = append(out, marker+"\n")
		}
	}
	mark(markers[0])
	out = append(out, mine[:n]...)
	mark(markers[1])
	out = append(out, theirs[:m]...)
	mark(markers[2])
	return append(out, mine[n:]...)
}

// HasMarkers reports whether text holds a marker that Merge writes.
func HasMarkers(text []byte) bool {
	for line := range bytes.Lines(text) {
		bare := string(bytes.TrimRight(line, "\r\n"))
		if bare == markMine || bare == markTheirs || bare == markDeleted {
			return true
		}
	}
	return false
}

// Settle replaces each marked conflict in text with the lines of the side keep.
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
