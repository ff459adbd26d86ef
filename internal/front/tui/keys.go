package tui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gdamore/tcell/v2"
)

var help = strings.Split(`Keys; press any to go back

  j k, up down     move in the tree, or scroll the diff
  tab, enter       switch between the tree and the diff
  ] [              next and previous hunk, on into other files
  PgDn PgUp, g G   a page, the start, the end
  left right       scroll long lines
  > <  0           each step, then each commit; the whole change again
  /  n N           search names and changed lines; next, previous
  f  F             list the findings; go to the next file with one

  s                one column or side by side, if the window is wide
  w                show changes by word
  W                ignore changes of whitespace; they are still applied

  v  u             mark as viewed and go on; go to the next that is not
  space            keep or drop the file or directory; in the diff, the hunk
  A D              keep or drop everything
  S                split the hunk
  c                comment on the file; in the diff, on the hunk
  R                revert the step that is shown, and keep the later ones
  r                read the changes again
  a                apply what is kept, and leave the rest pending
  q                leave; choices and viewed marks stay for next time`, "\n")

// press handles a key. It reports whether the user wants to leave, or has confirmed an apply.
func (b *browser) press(event *tcell.EventKey) (done, apply bool) {
	key := event.Name()
	if event.Key() == tcell.KeyRune {
		key = string(event.Rune())
	}
	b.message = ""
	switch {
	case event.Key() == tcell.KeyCtrlC:
		return true, false
	case b.confirming:
		b.confirming = false
		return false, key == "y"
	case b.asking != nil:
		b.answer(event)
	case b.page != nil:
		b.page = nil
	case key == "q" || key == "Esc":
		return true, false
	default:
		b.navigate(key)
		b.adjust(key)
		b.choose(key)
		b.act(key)
	}
	return false, false
}

func (b *browser) navigate(key string) {
	page := b.paneHeight() - 1
	switch key {
	case "j", "Down":
		b.moveBy(1)
	case "k", "Up":
		b.moveBy(-1)
	case "PgDn":
		b.moveBy(page)
	case "PgUp":
		b.moveBy(-page)
	case "G", "End":
		b.moveBy(toTheEnd)
	case "g", "Home":
		b.moveBy(-toTheEnd)
	case "Tab", "Enter":
		b.inDiff = !b.inDiff
	case "Left", "h":
		b.left = max(b.left-sideStep, 0)
	case "Right", "l":
		b.left += sideStep
	case "]":
		b.nextHunk(forward)
	case "[":
		b.nextHunk(backward)
	case ">":
		b.showRevision(forward)
	case "<":
		b.showRevision(backward)
	case "0":
		b.revision = 0
		b.open(b.whole)
	case "/":
		b.askForQuery()
	case "n":
		b.search(forward, false)
	case "N":
		b.search(backward, false)
	case "F":
		b.seek(forward, func(it *item) bool { return b.flagged[it.name] })
	case "u":
		b.seekUnviewed()
	}
}

// adjust handles the keys that change what is shown.
func (b *browser) adjust(key string) {
	switch key {
	case "s":
		b.unified = !b.unified
	case "w":
		b.style.Words = !b.style.Words
	case "W":
		b.style.IgnoreSpace = !b.style.IgnoreSpace
	case "f":
		findings := b.review.BriefFindings()
		b.page = []string{fmt.Sprintf("%d findings; press any key", len(findings)), ""}
		for _, f := range findings {
			b.page = append(b.page, f.String())
		}
		return
	case "?":
		b.page = help
		return
	default:
		return
	}
	b.layOut()
	b.showHunk()
}

// choose handles the keys that keep, drop, mark or apply changes.
func (b *browser) choose(key string) {
	if len(key) != 1 || !strings.Contains("v ADSra", key) {
		return
	}
	if !b.canChoose() && key != "v" {
		b.message = "this is only for reading"
		if b.source != nil {
			b.message += "; 0 goes back to the whole change"
		}
		return
	}
	touched := b.current().items
	switch key {
	case "v":
		b.toggleViewed()
	case " ":
		b.toggle()
	case "A", "D":
		touched = b.items
		for _, it := range touched {
			it.set(key == "A")
		}
	case "S":
		b.splitHunk()
	case "r":
		if b.refresh() {
			b.message = "nothing has changed"
		}
		return
	case "a":
		b.confirming = true
		return
	}
	if b.canChoose() {
		b.showError(b.source.saveMarks(touched))
	}
}

func (b *browser) canChoose() bool { return b.source != nil && b.changeSet == b.whole }

func (b *browser) toggleViewed() {
	items := b.current().items
	viewed := !allViewed(items)
	for _, it := range items {
		it.viewed = viewed
	}
	if viewed {
		b.seekUnviewed()
	}
}

func (b *browser) seekUnviewed() {
	if !b.seek(forward, func(it *item) bool { return !it.viewed }) {
		b.message = "all are viewed"
	}
}

func allViewed(items []*item) bool {
	return !slices.ContainsFunc(items, func(it *item) bool { return !it.viewed })
}
