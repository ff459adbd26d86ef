package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/review"
)

// row is a line of the diff pane.
type row struct {
	hunk     int
	note     string
	header   bool
	old, new review.Line  // in one column, only new is set
	words    []diff.Piece // in a word diff, set instead of old and new
}

const (
	sideBySide    = 120 // the narrowest pane that gets two columns
	narrowestTree = 24
	widestTree    = 44
	deepestIndent = 8
	longestLine   = 64 << 10 // bytes; the rest of a longer line is not drawn
)

func (b *browser) treeWidth() int {
	width, _ := b.screen.Size()
	return min(max(width/4, narrowestTree), widestTree)
}

func (b *browser) twoColumns() bool {
	width, _ := b.screen.Size()
	return !b.unified && width-b.treeWidth() >= sideBySide
}

// layOut fills the diff pane for the node at the cursor. It reads no other file.
func (b *browser) layOut() {
	n := b.current()
	it := n.items[0]
	if !n.leaf {
		b.rows = []row{{note: n.label + " has " + text.Count(len(n.items), "change")}}
		return
	}
	b.rows = []row{{note: it.name}}
	if it.change != nil {
		b.rows[0].note = b.review.Label(it.change) + ": " + string(it.change.Kind())
	}
	for _, note := range it.notes(b.review) {
		b.rows = append(b.rows, row{note: note + " "})
	}
	for hunk := range it.load().Hunks {
		b.layOutHunk(it.diff, hunk)
	}
	b.top = min(b.top, len(b.rows)-1)
}

// layOutHunk adds a hunk's rows. The hunk has the same bounds in every style, so that keeping or dropping it always
// means the same.
func (b *browser) layOutHunk(d *review.Diff, hunk int) {
	ranges, function := d.Header(hunk)
	b.rows = append(b.rows, row{hunk: hunk, header: true, note: ranges + " " + function})
	at := hunk
	if b.style.IgnoreSpace {
		d = d.IgnoringSpace(hunk)
		at = 0
	}
	switch {
	case len(d.Starts(at)) == 0:
		b.rows = append(b.rows, row{hunk: hunk, note: "only whitespace changes"})
	case b.style.Words:
		for _, words := range d.WordLines(at) {
			b.rows = append(b.rows, row{hunk: hunk, words: words})
		}
	default:
		b.layOutLines(d.Lines(at, true), hunk)
	}
}

func (b *browser) layOutLines(lines []review.Line, hunk int) {
	unpaired := len(b.rows) // the first removed line that has no added one beside it
	for _, line := range lines {
		switch {
		case !b.twoColumns():
			b.rows = append(b.rows, row{hunk: hunk, new: line})
		case line.Mark == ' ':
			b.rows = append(b.rows, row{hunk: hunk, old: line, new: line})
			unpaired = len(b.rows)
		case line.Mark == '-':
			b.rows = append(b.rows, row{hunk: hunk, old: line})
		default:
			if unpaired == len(b.rows) {
				b.rows = append(b.rows, row{hunk: hunk})
			}
			b.rows[unpaired].new = line
			unpaired++
		}
	}
}

// checkbox shows whether all, some or none of the items' hunks are kept.
func checkbox(items []*item) string {
	switch {
	case !slices.ContainsFunc(items, func(it *item) bool { return it.dropped || len(it.without) > 0 }):
		return "[x]"
	case slices.ContainsFunc(items, isKept):
		return "[~]"
	}
	return "[ ]"
}

func (b *browser) tint(color tcell.Color) tcell.Style {
	if !b.style.Color {
		return tcell.StyleDefault
	}
	return tcell.StyleDefault.Foreground(color)
}

// pen writes along one line of the screen, between the columns from and to.
type pen struct {
	screen         tcell.Screen
	x, y, from, to int
}

func (b *browser) pen(from, to, y int) *pen {
	return &pen{screen: b.screen, x: from, y: y, from: from, to: to}
}

// write draws text with its control codes escaped, and marks a line that runs past the edge with ">".
func (p *pen) write(s string, style tcell.Style) {
	s = strings.ReplaceAll(text.Line(s[:min(len(s), longestLine)]), "\t", "    ")
	for state := -1; s != ""; {
		var cluster string
		var width int
		cluster, s, width, state = uniseg.FirstGraphemeClusterInString(s, state)
		if p.x+width > p.to {
			p.screen.SetContent(p.to-1, p.y, '>', nil, style.Bold(true))
			p.x = p.to
			return
		}
		if p.x >= p.from {
			runes := []rune(cluster)
			p.screen.SetContent(p.x, p.y, runes[0], runes[1:], style)
		}
		p.x += width
	}
}

func (p *pen) fill(style tcell.Style) { p.write(strings.Repeat(" ", max(p.to-p.x, 0)), style) }

func (b *browser) draw() {
	b.screen.Clear()
	defer b.screen.Show()
	width, height := b.screen.Size()
	if b.page != nil {
		for y, line := range b.page[:min(len(b.page), height)] {
			b.pen(0, width, y).write(line, tcell.StyleDefault)
		}
		return
	}
	title := b.pen(0, width, 0)
	reverse := tcell.StyleDefault.Reverse(true)
	title.write(" ws review: "+b.heading(), reverse)
	title.fill(reverse)
	lastRow := height - barRows - 1
	b.treeTop = min(max(b.treeTop, b.cursor-lastRow), b.cursor)
	for y := 1; y < height-1; y++ {
		if at := b.treeTop + y - 1; at < len(b.nodes) {
			b.drawNode(at, y)
		}
		b.screen.SetContent(b.treeWidth(), y, tcell.RuneVLine, nil, tcell.StyleDefault)
		if at := b.top + y - 1; at < len(b.rows) {
			b.drawRow(b.rows[at], y, width)
		}
	}
	footer := "space keep/drop  v viewed  c comment  > steps  a apply  q quit  ? help"
	switch {
	case b.confirming:
		footer = fmt.Sprintf("Apply %s and leave the rest pending? (y/n)", text.Count(b.count(isKept), "change"))
	case b.asking != nil:
		footer = b.asking.line(width)
	case b.message != "":
		footer = b.message
	case b.shownStep() > 0:
		footer = "] next hunk  > next step  R revert this step  0 the whole change  q quit  ? help"
	case !b.canChoose():
		footer = "] next hunk  > next step or commit  0 the whole change  q quit  ? help"
	}
	b.pen(0, width, height-1).write(footer, tcell.StyleDefault.Bold(true))
}

func isKept(it *item) bool   { return !it.dropped }
func isViewed(it *item) bool { return it.viewed }

func (b *browser) count(test func(*item) bool) (n int) {
	for _, it := range b.items {
		if test(it) {
			n++
		}
	}
	return n
}

func (b *browser) heading() string {
	heading := text.Count(len(b.items), "change")
	if b.canChoose() {
		heading = fmt.Sprintf("%d of %s kept", b.count(isKept), heading)
	}
	heading += fmt.Sprintf(", %d viewed, %s", b.count(isViewed), text.Count(len(b.review.Findings), "finding"))
	heading = cmp.Or(b.title, heading)
	if b.style.IgnoreSpace {
		return "whitespace is ignored; " + heading
	}
	return heading
}

func (b *browser) drawNode(at, y int) {
	n := b.nodes[at]
	style := tcell.StyleDefault
	label := n.label
	if it := n.items[0]; n.leaf && it.change != nil {
		label = review.Letter(it.change) + " " + label
		if b.flagged[it.name] || it.change.Conflict != "" {
			label = "!" + label
			style = b.tint(tcell.ColorOlive)
		}
	}
	cursor := " "
	if at == b.cursor {
		cursor = ">"
		style = style.Bold(true).Reverse(!b.inDiff)
	}
	p := b.pen(0, b.treeWidth(), y)
	marks := " "
	if allViewed(n.items) {
		marks = "✓"
		style = style.Dim(true)
	}
	if b.canChoose() {
		marks = checkbox(n.items) + marks
	}
	p.write(cursor+marks+strings.Repeat(" ", min(n.depth, deepestIndent))+label, style)
	p.fill(style)
}

func (b *browser) drawRow(r row, y, width int) {
	from := b.treeWidth() + 1
	kept := b.current().items[0].keeps(r.hunk)
	switch {
	case r.header:
		here := b.inDiff && r.hunk == b.hunk
		cursor := " "
		if here {
			cursor = ">"
		}
		mark := "[ ] "
		if !b.canChoose() {
			mark = ""
		} else if kept {
			mark = "[x] "
		}
		b.pen(from, width, y).write(cursor+mark+r.note, b.tint(tcell.ColorTeal).Reverse(here))
	case r.note != "":
		p := b.pen(from+1, width, y)
		p.x -= b.left
		p.write(r.note, b.tint(tcell.ColorOlive).Bold(true))
	case r.words != nil:
		b.drawWords(b.pen(from+1, width, y), r.words, kept)
	case b.twoColumns():
		middle := (from + width) / 2
		b.drawLine(b.pen(from, middle, y), r.old, r.old.Old, kept)
		b.drawLine(b.pen(middle, width, y), r.new, r.new.New, kept)
	case r.new.Mark == '-':
		b.drawLine(b.pen(from, width, y), r.new, r.new.Old, kept)
	default:
		b.drawLine(b.pen(from, width, y), r.new, r.new.New, kept)
	}
}

func (b *browser) drawLine(p *pen, line review.Line, number int, kept bool) {
	if line.Mark == 0 {
		return
	}
	style := b.tint(colorOf(line.Mark)).Dim(!kept)
	p.write(fmt.Sprintf("%4d ", number), tcell.StyleDefault.Dim(true))
	p.write(string(line.Mark), style)
	p.from = p.x // the number and the mark don't scroll
	p.x -= b.left
	found := b.query != "" && containsFold(line.Text, strings.ToLower(b.query))
	for i, piece := range line.Pieces() {
		p.write(piece, style.Reverse(i%2 == 1).Underline(found))
	}
}

func (b *browser) drawWords(p *pen, words []diff.Piece, kept bool) {
	p.x -= b.left
	for _, piece := range words {
		p.write(review.Bracketed(piece), b.tint(colorOf(piece.Mark)).Dim(!kept))
	}
}

func colorOf(mark byte) tcell.Color {
	switch mark {
	case '+':
		return tcell.ColorGreen
	case '-':
		return tcell.ColorMaroon
	}
	return tcell.ColorDefault
}
