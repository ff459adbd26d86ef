package review

import (
	"io"
	"strings"

	"github.com/ws/ws/internal/base/text"
)

// Style says how to print a review for a person.
type Style struct {
	// Context is the number of unchanged lines around each edit.
	Context int
	// Color adds the terminal's colour codes, and implies Terminal.
	Color bool
	// Terminal spells out the control codes in content, so that a task's text can't drive the terminal.
	Terminal bool
	// Fold shows lockfiles and generated files as one line each.
	Fold bool
	// Mask replaces each credential in content with its kind.
	Mask bool
	// Ignored and Outside show the changes of those scopes as diffs. Ignored also unfolds the folded directories.
	Ignored, Outside bool
	// Commits shows the diff of each new commit too.
	Commits bool
	// Words and IgnoreSpace act like git diff's --word-diff and --ignore-all-space.
	Words, IgnoreSpace bool
}

const (
	plain  = ""
	bold   = "\x1b[1m"
	red    = "\x1b[31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	cyan   = "\x1b[36m"
	reset  = "\x1b[m"
)

// printer writes styled text to a buffer. The buffer keeps any write error, and the buffer's owner checks for it.
type printer struct {
	buffer
	Style
}

type buffer interface {
	io.Writer
	io.StringWriter
}

func (p *printer) paint(color, s string) string {
	if !p.Color || color == plain || s == "" {
		return s
	}
	return color + s + reset
}

// lines prints lines that ws has worded, in which names are quoted already.
func (p *printer) lines(color string, lines ...string) {
	for _, line := range lines {
		p.WriteString(p.paint(color, p.safe(line)))
		p.WriteString("\n")
	}
}

func (p *printer) safe(s string) string {
	if p.Terminal || p.Color {
		return text.Line(s)
	}
	return s
}

func (p *printer) hunks(d *Diff) {
	for i := range d.Hunks {
		p.hunk(d, i)
	}
}

func (p *printer) hunk(d *Diff, i int) {
	ranges, function := d.Header(i)
	p.WriteString(strings.TrimSuffix(p.paint(cyan, ranges)+" "+p.safe(function), " ") + "\n")
	if p.Words {
		p.wordLines(d.WordLines(i))
		return
	}
	for _, line := range d.Lines(i, p.Color) {
		color := plain
		if p.Color && line.Mark == '+' {
			color = green
		} else if p.Color && line.Mark == '-' {
			color = red
		}
		p.WriteString(color + string(line.Mark))
		p.text(line)
		if color != plain {
			p.WriteString(reset)
		}
		p.WriteString("\n")
		if !strings.HasSuffix(line.Text, "\n") {
			p.WriteString("\\ No newline at end of file\n")
		}
	}
}

// text prints a line without its newline, with the changed parts in reverse video.
func (p *printer) text(line Line) {
	if len(line.Changed) == 0 {
		p.WriteString(p.safe(strings.TrimSuffix(line.Text, "\n")))
		return
	}
	for k, piece := range line.Pieces() {
		if k%2 == 1 {
			p.WriteString("\x1b[7m" + p.safe(piece) + "\x1b[27m")
		} else {
			p.WriteString(p.safe(piece))
		}
	}
}

// Hunk returns hunk i as WriteDiff would print it.
func (d *Diff) Hunk(i int, style Style) string {
	var out strings.Builder
	(&printer{&out, style}).hunk(d, i)
	return out.String()
}
