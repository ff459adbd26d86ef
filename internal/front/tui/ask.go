//go:build linux

package tui

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

const askHelp = `y - apply this
n - leave this pending
a - apply this and the rest of the file
d - leave this and the rest of the file pending
s - split this hunk into smaller ones
q - leave everything else pending, and apply what was chosen
`

// maxNotes is how many lines may stand above a question.
const maxNotes = 40

// Ask goes through the changes hunk by hunk on standard input and output, as git add -p does.
func Ask(r *review.Review, style review.Style) (*Choice, error) {
	return ask(r, style, os.Stdin, os.Stdout)
}

func ask(r *review.Review, style review.Style, in io.Reader, out io.Writer) (*Choice, error) {
	items := itemsOf(r, style)
	answers := bufio.NewScanner(in)
	for _, it := range items {
		it.set(false)
	}
	for _, it := range items {
		title := text.Line(it.name)
		if it.change != nil {
			title = it.change.Letter() + " " + r.Label(it.change)
		}
		notes := it.notes(r)
		heading := append([]string{title}, notes[:min(len(notes), maxNotes)]...)
		fmt.Fprintln(out, text.Lines(strings.Join(heading, "\n  ")))
		if !askAbout(it, style, answers, out) {
			break
		}
	}
	return choiceOf(items), answers.Err()
}

// askAbout returns false if the user wants to stop.
func askAbout(it *item, style review.Style, answers *bufio.Scanner, out io.Writer) bool {
	d := it.load()
	rest := "" // the answer for the rest of the file, once there is one
	for hunk := 0; hunk < len(d.Hunks) || hunk == 0; hunk++ {
		whole := !it.hasChoosableHunks()
		for i := range d.Hunks {
			if rest == "" && (whole || i == hunk) {
				fmt.Fprint(out, d.Hunk(i, style))
			}
		}
		answer := rest
		for len(answer) != 1 || !strings.Contains("ynadsq", answer) {
			if answer != "" {
				fmt.Fprint(out, askHelp)
			}
			if whole {
				fmt.Fprint(out, "Apply this change [y,n,q,?]? ")
			} else {
				fmt.Fprintf(out, "(%d/%d) Apply this hunk [y,n,a,d,s,q,?]? ", hunk+1, len(d.Hunks))
			}
			if !answers.Scan() {
				fmt.Fprintln(out)
				return false
			}
			answer = strings.ToLower(strings.TrimSpace(answers.Text()))
		}
		keep := answer == "y" || answer == "a"
		switch {
		case answer == "q":
			return false
		case answer == "s":
			if !whole {
				it.split(hunk)
			}
			hunk--
		case whole:
			it.set(keep)
			return true
		default:
			it.setHunk(hunk, keep)
			if answer == "a" || answer == "d" {
				rest = answer
			}
		}
	}
	return true
}

// split cuts a hunk at its unchanged lines. The pieces are kept or dropped as it was.
func (it *item) split(hunk int) {
	before := it.without
	added := it.diff.Split(hunk)
	it.without = map[int]bool{}
	for i := range it.diff.Hunks {
		origin := min(i, max(hunk, i-added)) // its number before the split
		if before[origin] {
			it.without[i] = true
		}
	}
}
