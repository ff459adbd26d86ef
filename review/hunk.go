package review

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// Diff is the difference between the old and the new content of one change, as hunks.
type Diff struct {
	Hunks          []Hunk
	Added, Removed int    // numbers of lines
	Binary         bool   // one side is no text, so there are no hunks
	Unavailable    string // why the content can't be shown, if it can't

	old, new  []string
	onlySpace bool // only whitespace differs, and whitespace is ignored
}

// Hunk is a run of nearby edits, with the unchanged lines around them. The methods of Diff take a hunk by its index.
type Hunk struct {
	edits []diff.Edit
	span  diff.Edit
}

// Line is one line of a hunk.
type Line struct {
	Mark     byte        // ' ', '-' or '+'
	Text     string      // with the newline, if the line has one
	Old, New int         // the line's numbers; 0 on the side that lacks the line
	Changed  []diff.Span // the parts that differ from the line that this line replaces, or is replaced by
}

// DiffOf compares the old and the new content of a change. Each hunk has the given number of lines of context.
func DiffOf(c *Change, context int) *Diff { return compare(c.Before(), c.New, Style{Context: context}) }

func compare(old, new overlay.Version, style Style) *Diff {
	d := &Diff{}
	d.compare(old, new, style)
	return d
}

// compare makes d the difference between two versions. It reuses the memory of whatever d was before.
func (d *Diff) compare(old, new overlay.Version, style Style) {
	*d = Diff{old: d.old[:0], new: d.new[:0]}
	if old.SameContent(new) {
		return
	}
	before, oldIsText, oldErr := old.Text()
	after, newIsText, newErr := new.Text()
	switch {
	case newErr != nil && !new.Source.Kept():
		d.Unavailable = "there is too much to read at once"
	case errors.Is(newErr, overlay.ErrDamaged):
		d.Unavailable = "the workspace's copy is damaged"
	case errors.Is(oldErr, overlay.ErrDamaged):
		d.Unavailable = "the old content has changed since, and was not kept"
	case oldErr != nil || newErr != nil:
		d.Unavailable = errors.Join(oldErr, newErr).Error()
	case !oldIsText || !newIsText:
		d.Binary = true
	default:
		d.old = diff.SplitInto(d.old, asString(before))
		d.new = diff.SplitInto(d.new, asString(after))
		d.findHunks(style)
	}
}

func (d *Diff) findHunks(style Style) {
	if !style.IgnoreSpace {
		d.group(diff.Edits(d.old, d.new), style.Context)
		return
	}
	d.group(diff.EditsIgnoringSpace(d.old, d.new), style.Context)
	d.onlySpace = len(d.Hunks) == 0 && len(d.old) > 0
}

// IgnoringSpace returns a Diff that has only hunk i, without the edits that change only whitespace. The result is only
// for reading.
func (d *Diff) IgnoringSpace(i int) *Diff {
	span := d.Hunks[i].span
	edits := diff.EditsIgnoringSpace(d.old[span.A0:span.A1], d.new[span.B0:span.B1])
	for k, e := range edits {
		edits[k] = diff.Edit{A0: span.A0 + e.A0, A1: span.A0 + e.A1, B0: span.B0 + e.B0, B1: span.B0 + e.B1}
	}
	return &Diff{Hunks: []Hunk{{edits, span}}, old: d.old, new: d.new}
}

// Starts returns the lines of the old content, counted from 0, at which the edits of hunk i start. Those lines identify
// the edits however the hunks are split.
func (d *Diff) Starts(i int) (lines []int) {
	for _, e := range d.Hunks[i].edits {
		lines = append(lines, e.A0)
	}
	return lines
}

// group joins edits into hunks, where their lines of context meet.
func (d *Diff) group(edits []diff.Edit, context int) {
	for len(edits) > 0 {
		n := 1
		for n < len(edits) && edits[n].A0-edits[n-1].A1 <= 2*context {
			n++
		}
		first, last := edits[0], edits[n-1]
		above := min(context, first.A0)
		below := min(context, len(d.old)-last.A1)
		span := diff.Edit{A0: first.A0 - above, A1: last.A1 + below, B0: first.B0 - above, B1: last.B1 + below}
		d.Hunks = append(d.Hunks, Hunk{edits[:n], span})
		for _, e := range edits[:n] {
			d.Added += e.B1 - e.B0
			d.Removed += e.A1 - e.A0
		}
		edits = edits[n:]
	}
}

// Header returns the "@@" line of hunk i, and the function that the hunk is in, by git's default rule.
func (d *Diff) Header(i int) (ranges, function string) {
	span := d.Hunks[i].span
	side := func(start, end int) string {
		if end-start == 1 {
			return fmt.Sprint(end)
		}
		return fmt.Sprintf("%d,%d", min(start+1, end), end-start)
	}
	const reach = 2000 // keeps a huge indented file linear
	for n := span.A0 - 1; n >= max(span.A0-reach, 0) && function == ""; n-- {
		if line := d.old[n]; startsName(line[0]) {
			function = strings.ToValidUTF8(strings.TrimSpace(line[:min(len(line), 80)]), "")
		}
	}
	return "@@ -" + side(span.A0, span.A1) + " +" + side(span.B0, span.B1) + " @@", function
}

func startsName(c byte) bool {
	isLetter := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
	return isLetter || c == '_' || c == '$'
}

// Lines returns the lines of hunk i. With words, each replaced line says in Changed which of its parts differ.
func (d *Diff) Lines(i int, words bool) []Line {
	h := d.Hunks[i]
	lines := make([]Line, 0, h.span.A1-h.span.A0+len(h.edits))
	a := h.span.A0
	b := h.span.B0
	contextTo := func(end int) {
		for a < end {
			lines = append(lines, Line{Mark: ' ', Text: d.new[b], Old: a + 1, New: b + 1})
			a++
			b++
		}
	}
	for _, e := range h.edits {
		contextTo(e.A0)
		first := len(lines)
		n := e.A1 - e.A0
		for ; a < e.A1; a++ {
			lines = append(lines, Line{Mark: '-', Text: d.old[a], Old: a + 1})
		}
		for ; b < e.B1; b++ {
			lines = append(lines, Line{Mark: '+', Text: d.new[b], New: b + 1})
		}
		for k := 0; words && k < min(n, e.B1-e.B0); k++ {
			removed := &lines[first+k]
			added := &lines[first+n+k]
			removed.Changed, added.Changed = diff.Words(removed.Text, added.Text)
		}
	}
	contextTo(h.span.A1)
	return lines
}

// Keep returns the old content with only the chosen hunks applied.
func (d *Diff) Keep(chosen func(hunk int) bool) []byte {
	var edits []diff.Edit
	for i, h := range d.Hunks {
		if chosen(i) {
			edits = append(edits, h.edits...)
		}
	}
	return []byte(strings.Join(diff.Apply(d.old, d.new, edits), ""))
}

// Without returns the new content of a change, less the edits that start at the given lines. See Diff.Starts.
func Without(c *Change, starts []int) []byte {
	d := DiffOf(c, 0)
	return d.Keep(func(hunk int) bool { return !slices.Contains(starts, d.Starts(hunk)[0]) })
}

// Pieces cuts the line, without its newline, into parts that are alternately unchanged and changed. The first part is
// unchanged.
func (l Line) Pieces() (pieces []string) {
	text := strings.TrimSuffix(l.Text, "\n")
	done := 0
	for _, span := range l.Changed {
		if end := min(span.End, len(text)); span.Start < end {
			pieces = append(pieces, text[done:span.Start], text[span.Start:end])
			done = end
		}
	}
	return append(pieces, text[done:])
}

// Split cuts hunk i at its unchanged lines, and returns the number of hunks that this adds.
func (d *Diff) Split(i int) int {
	whole := d.Hunks[i]
	pieces := make([]Hunk, len(whole.edits))
	for k := range pieces {
		pieces[k] = Hunk{whole.edits[k : k+1], whole.span}
		if k > 0 {
			pieces[k].span.A0 = whole.edits[k-1].A1
			pieces[k].span.B0 = whole.edits[k-1].B1
		}
		if k+1 < len(pieces) {
			pieces[k].span.A1 = whole.edits[k+1].A0
			pieces[k].span.B1 = whole.edits[k+1].B0
		}
	}
	d.Hunks = slices.Replace(d.Hunks, i, i+1, pieces...)
	return len(pieces) - 1
}
