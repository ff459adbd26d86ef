package tui

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
)

const askHelp = `y - %[1]s this
n - leave this pending
a - %[1]s this and the rest of the file
d - leave this and the rest of the file pending
s - split this hunk into smaller ones
q - leave everything else pending, and %[1]s what was chosen
`

// maxNotes is the most lines of notes that are printed above a question.
const maxNotes = 40

// Ask asks the user about each hunk, on standard input and output, as git add -p does. It returns nil if the user wants
// nothing applied.
func Ask(r *review.Review, style review.Style) (*Choice, error) {
	return ask(r, style, os.Stdin, os.Stdout)
}

func ask(r *review.Review, style review.Style, in io.Reader, out io.Writer) (*Choice, error) {
	items := itemsOf(r, style)
	p := prompt{verb: "Apply", yesKeeps: true, style: style, answers: bufio.NewScanner(in), out: out}
	p.askAll(r, items)
	return choiceOf(r, items), p.answers.Err()
}

// Discards is what the user has chosen to discard.
type Discards struct {
	Paths []string          // the paths whose whole change is discarded
	Keep  map[string][]byte // the remaining content of each file that loses only some hunks
}

// AskToDiscard is like Ask, but asks which hunks to discard. It returns nil if the user chooses none.
func AskToDiscard(r *review.Review, style review.Style) (*Discards, error) {
	items := itemsOf(r, style)
	p := prompt{verb: "Discard", style: style, answers: bufio.NewScanner(os.Stdin), out: os.Stdout}
	p.askAll(r, items)
	dropped := dropsOf(r, items)
	if len(dropped.Skip)+len(dropped.Partial) == 0 {
		return nil, p.answers.Err()
	}
	return &Discards{dropped.Skip, dropped.Partial}, p.answers.Err()
}

// prompt asks about a list of items, one hunk at a time.
type prompt struct {
	verb     string // Apply or Discard
	yesKeeps bool   // the answer y keeps a hunk, as opposed to dropping it
	style    review.Style
	answers  *bufio.Scanner
	out      io.Writer
}

func (p prompt) askAll(r *review.Review, items []*item) {
	for _, it := range items {
		it.set(!p.yesKeeps) // what is not asked about gets a no
	}
	for _, it := range items {
		title := text.Line(it.name)
		if it.change != nil {
			title = review.Letter(it.change) + " " + r.Label(it.change)
		}
		notes := it.notes(r)
		heading := append([]string{title}, notes[:min(len(notes), maxNotes)]...)
		fmt.Fprintln(p.out, text.Lines(strings.Join(heading, "\n  ")))
		if !p.askAbout(it) {
			break
		}
	}
}

// askAbout asks about each hunk of one item. It returns false if the user wants no more questions.
func (p prompt) askAbout(it *item) bool {
	d := it.load()
	whole := !it.hasChoosableHunks()
	rest := "" // the answer for the rest of the file, once there is one
	for hunk := 0; hunk < len(d.Hunks) || hunk == 0; hunk++ {
		for i := range d.Hunks {
			if rest == "" && (whole || i == hunk) {
				fmt.Fprint(p.out, d.Hunk(i, p.style))
			}
		}
		answer := rest
		if answer == "" && whole {
			answer = p.read(p.verb + " this change [y,n,q,?]? ")
		} else if answer == "" {
			answer = p.read(fmt.Sprintf("(%d/%d) %s this hunk [y,n,a,d,s,q,?]? ", hunk+1, len(d.Hunks), p.verb))
		}
		keep := (answer == "y" || answer == "a") == p.yesKeeps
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

// read repeats a question until the answer is a known letter. The end of the input counts as q.
func (p prompt) read(question string) string {
	for {
		fmt.Fprint(p.out, question)
		if !p.answers.Scan() {
			fmt.Fprintln(p.out)
			return "q"
		}
		answer := strings.ToLower(strings.TrimSpace(p.answers.Text()))
		if len(answer) == 1 && strings.Contains("ynadsq", answer) {
			return answer
		}
		if answer != "" {
			fmt.Fprintf(p.out, askHelp, strings.ToLower(p.verb))
		}
	}
}
