//go:build linux

package tui

import (
	"fmt"
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// row is a line of the diff pane.
type row struct {
	hunk     int
	note     string
	header   bool
	old, new review.Line // in one column, only new is set
}

const (
	sideBySide    = 120 // the narrowest pane that gets two columns
	narrowestTree = 24
	widestTree    = 44
	deepestIndent = 8
	longestLine   = 64 << 10 // in bytes; no more of one is drawn
)

func (b *browser) treeWidth() int {
	width, _ := b.screen.Size()
	return min(max(width/4, narrowestTree), widestTree)
}

func (b *browser) twoColumns() bool {
	width, _ := b.screen.Size()
	return !b.unified && width-b.treeWidth() >= sideBySide
}

// layOut fills the pane for the node at the cursor. Only that file is read.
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
	for i := range it.load().Hunks {
		ranges, function := it.diff.Header(i)
		b.rows = append(b.rows, row{hunk: i, header: true, note: ranges + " " + function})
		unpaired := len(b.rows) // the first removed line that has no added one beside it
		for _, line := range it.diff.Lines(i, true) {
			switch {
			case !b.twoColumns():
				b.rows = append(b.rows, row{hunk: i, new: line})
			case line.Mark == ' ':
				b.rows = append(b.rows, row{hunk: i, old: line, new: line})
				unpaired = len(b.rows)
			case line.Mark == '-':
				b.rows = append(b.rows, row{hunk: i, old: line})
			default:
				if unpaired == len(b.rows) {
					b.rows = append(b.rows, row{hunk: i})
				}
				b.rows[unpaired].new = line
				unpaired++
			}
		}
	}
	b.top = min(b.top, len(b.rows)-1)
}

func box(items []*item) string {
	kept := false
	whole := true
	for _, it := range items {
		if !it.dropped {
			kept = true
		}
		if it.dropped || len(it.without) > 0 {
			whole = false
		}
	}
	if whole {
		return "[x]"
	}
	if kept {
		return "[~]"
	}
	return "[ ]"
}

func (b *browser) tint(color tcell.Color) tcell.Style {
	if !b.color {
		return tcell.StyleDefault
	}
	return tcell.StyleDefault.Foreground(color)
}

// pen writes along one line of the screen, within bounds.
type pen struct {
	screen         tcell.Screen
	x, y, from, to int
}

func (b *browser) pen(from, to, y int) *pen {
	return &pen{screen: b.screen, x: from, y: y, from: from, to: to}
}

// write spells out control codes, and marks a line that runs past the edge.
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
	kept := 0
	for _, it := range b.items {
		if !it.dropped {
			kept++
		}
	}
	title := b.pen(0, width, 0)
	reverse := tcell.StyleDefault.Reverse(true)
	changes := text.Count(len(b.items), "change")
	findings := text.Count(len(b.review.Findings), "finding")
	title.write(fmt.Sprintf(" ws review: %d of %s kept, %s", kept, changes, findings), reverse)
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
	footer := "space keep/drop  tab tree/diff  ] next hunk  / search  a apply  q quit  ? help"
	switch {
	case b.confirming:
		footer = fmt.Sprintf("Apply %s and leave the rest pending? (y/n)", text.Count(kept, "change"))
	case b.typing:
		footer = "/" + b.query
	case b.message != "":
		footer = b.message
	}
	b.pen(0, width, height-1).write(footer, tcell.StyleDefault.Bold(true))
}

func (b *browser) drawNode(at, y int) {
	n := b.nodes[at]
	style := tcell.StyleDefault
	label := n.label
	if it := n.items[0]; n.leaf && it.change != nil {
		label = it.change.Letter() + " " + label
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
	p.write(cursor+box(n.items)+strings.Repeat(" ", 1+min(n.depth, deepestIndent))+label, style)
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
		if kept {
			mark = "[x] "
		}
		b.pen(from, width, y).write(cursor+mark+r.note, b.tint(tcell.ColorTeal).Reverse(here))
	case r.note != "":
		p := b.pen(from+1, width, y)
		p.x -= b.left
		p.write(r.note, b.tint(tcell.ColorOlive).Bold(true))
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
	color := tcell.ColorDefault
	switch line.Mark {
	case '+':
		color = tcell.ColorGreen
	case '-':
		color = tcell.ColorMaroon
	}
	style := b.tint(color).Dim(!kept)
	p.write(fmt.Sprintf("%4d ", number), tcell.StyleDefault.Dim(true))
	p.write(string(line.Mark), style)
	p.from = p.x // the number and the mark don't scroll
	p.x -= b.left
	found := b.query != "" && holds(line.Text, strings.ToLower(b.query))
	for i, piece := range line.Pieces() {
		p.write(piece, style.Reverse(i%2 == 1).Underline(found))
	}
}
