package review

import (
	"strings"

	"github.com/ws/ws/internal/format/diff"
)

// WordLines returns hunk i as lines in which the removed words stand beside the added ones.
func (d *Diff) WordLines(i int) (lines [][]diff.Piece) {
	h := d.Hunks[i]
	addContext := func(context []string) {
		for _, line := range context {
			lines = append(lines, []diff.Piece{{Mark: ' ', Text: strings.TrimSuffix(line, "\n")}})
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

func cutAtNewlines(pieces []diff.Piece) [][]diff.Piece {
	lines := [][]diff.Piece{nil}
	for _, piece := range pieces {
		for k, part := range strings.Split(piece.Text, "\n") {
			if k > 0 {
				lines = append(lines, nil)
			}
			if last := len(lines) - 1; part != "" {
				lines[last] = append(lines[last], diff.Piece{Mark: piece.Mark, Text: part})
			}
		}
	}
	return lines
}

// Bracketed returns a piece of a line with the brackets that git diff --word-diff puts around removed and added words.
func Bracketed(p diff.Piece) string {
	switch p.Mark {
	case '-':
		return "[-" + p.Text + "-]"
	case '+':
		return "{+" + p.Text + "+}"
	}
	return p.Text
}

func (p *printer) wordLines(lines [][]diff.Piece) {
	colors := map[byte]string{'-': red, '+': green}
	for _, line := range lines {
		for _, piece := range line {
			p.WriteString(p.paint(colors[piece.Mark], p.safe(Bracketed(piece))))
		}
		p.WriteString("\n")
	}
}
