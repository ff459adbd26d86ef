package review

import (
	"strings"

	"github.com/ws/ws/internal/format/diff"
)

// Piece is part of a line: one that stays, is removed or is added.
type Piece = diff.Piece

// WordLines returns hunk i as lines in which the removed words stand beside the added ones.
func (d *Diff) WordLines(i int) (lines [][]Piece) {
	h := d.Hunks[i]
	addContext := func(context []string) {
		for _, line := range context {
			lines = append(lines, []Piece{{Mark: ' ', Text: strings.TrimSuffix(line, "\n")}})
		}
	}
	done := h.span.B0
	for _, e := range h.edits {
		addContext(d.new[done:e.B0])
		done = e.B1
		old := strings.Join(d.old[e.A0:e.A1], "")
		new := strings.TrimSuffix(strings.Join(d.new[e.B0:e.B1], ""), "\n")
		lines = append(lines, cutAtNewlines(diff.ByWord(old, new))...)
	}
	addContext(d.new[done:h.span.B1])
	return lines
}

func cutAtNewlines(pieces []Piece) [][]Piece {
	lines := [][]Piece{nil}
	for _, piece := range pieces {
		for k, part := range strings.Split(piece.Text, "\n") {
			if k > 0 {
				lines = append(lines, nil)
			}
			if last := len(lines) - 1; part != "" {
				lines[last] = append(lines[last], Piece{Mark: piece.Mark, Text: part})
			}
		}
	}
	return lines
}

// Bracketed returns a piece as git diff --word-diff marks it.
func Bracketed(p Piece) string {
	switch p.Mark {
	case '-':
		return "[-" + p.Text + "-]"
	case '+':
		return "{+" + p.Text + "+}"
	}
	return p.Text
}

func (p *printer) wordLines(lines [][]Piece) {
	colors := map[byte]string{'-': red, '+': green}
	for _, line := range lines {
		for _, piece := range line {
			p.WriteString(p.paint(colors[piece.Mark], p.safe(Bracketed(piece))))
		}
		p.WriteString("\n")
	}
}
