package tui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gdamore/tcell/v2"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"golang.org/x/term"
)

// browser is the state of the full-screen review, which has a file tree on the left and a diff pane on the right.
type browser struct {
	screen tcell.Screen
	style  review.Style
	source *source // nil if the changes can only be read

	*changeSet            // the changes on the screen
	whole      *changeSet // all the pending changes
	revisions  []revision // nil until the user first asks for one
	revision   int        // 0 while whole is shown, and otherwise one more than the index in revisions

	cursor, treeTop int      // indexes in nodes: the selected node, and the first on the screen
	inDiff          bool     // the keys act on the diff pane, and not on the tree
	rows            []row    // the diff pane's content, for the node at the cursor
	hunk            int      // the selected hunk
	top, left       int      // how far the diff pane is scrolled
	unified         bool     // use one column even when there is room for two
	page            []string // if set, the help or the findings, which cover the screen

	asking         *question // what the footer asks, or nil
	confirming     bool      // the footer asks whether to apply
	query, message string
}

const (
	barRows  = 2       // the title and the footer
	sideStep = 8       // columns that one key scrolls sideways
	toTheEnd = 1 << 30 // more rows than there are
	forward  = 1
	backward = -1
)

// Browse shows a workspace's changes full screen, and lets the user choose what to apply. r is the review to start
// with, and o the options that produced r. It returns nil if the user leaves without applying.
func Browse(w *workspace.Workspace, o workspace.ReviewOptions, r *review.Review, style review.Style) (*Choice, error) {
	marks, err := w.Marks(context.Background())
	if err != nil {
		return nil, err
	}
	return browse(r, style, &source{workspace: w, options: o, marks: marks})
}

// Read is like Browse, but only for reading. It is for changes that can't be applied, such as those from ws diff.
func Read(r *review.Review, style review.Style) error {
	_, err := browse(r, style, nil)
	return err
}

func browse(r *review.Review, style review.Style, from *source) (_ *Choice, err error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !style.Terminal {
		return nil, workspace.NewError(workspace.ErrUsage, errors.New("-i needs a terminal"),
			"leave it out, or use ws apply -p")
	}
	b := &browser{style: style, source: from, whole: newChangeSet("", r, itemsOf(r, style))}
	if len(b.whole.items) == 0 {
		return nil, workspace.NewError(workspace.ErrUsage, errors.New("all the changes are outside the project"),
			"add --outside")
	}
	b.screen, err = tcell.NewScreen()
	if err == nil {
		err = b.screen.Init()
	}
	if err != nil {
		return nil, workspace.NewError(workspace.ErrFailed, fmt.Errorf("this terminal can't be used: %w", err),
			"set TERM, or use ws apply -p")
	}
	defer b.screen.Fini()
	b.message = b.source.restore(b.whole.items)
	b.open(b.whole)
	choice := b.interact()
	if choice != nil {
		err = b.source.saveRestAsDropped(b.whole.items, choice)
	}
	return choice, err
}

// interact handles events until the user applies or leaves.
func (b *browser) interact() *Choice {
	for {
		b.draw()
		switch event := b.screen.PollEvent().(type) {
		case nil, *tcell.EventError:
			return nil
		case *tcell.EventResize:
			b.screen.Sync()
			b.layOut()
		case *tcell.EventKey:
			done, apply := b.press(event)
			// What is applied is what is on the screen, so if that is out of date the user must look again.
			if apply && b.refresh() {
				return choiceOf(b.review, b.items)
			}
			if done {
				return nil
			}
		}
	}
}

// open shows a set of changes, with the cursor on the first item that has not been viewed.
func (b *browser) open(s *changeSet) {
	b.changeSet = s
	b.inDiff = false
	b.treeTop = 0
	b.move(slices.IndexFunc(b.nodes, func(n node) bool { return n.leaf && !n.items[0].viewed }))
}

func (b *browser) current() node { return b.nodes[b.cursor] }

func (b *browser) move(to int) {
	b.cursor = min(max(to, 0), len(b.nodes)-1)
	b.hunk = 0
	b.top = 0
	b.left = 0
	b.layOut()
}

func (b *browser) splitHunk() {
	n := b.current()
	if n.leaf && n.items[0].hasChoosableHunks() {
		n.items[0].split(b.hunk)
		b.layOut()
	}
}

func (b *browser) paneHeight() int {
	_, height := b.screen.Size()
	return height - barRows
}

// lastTop returns the furthest that the diff pane can scroll.
func (b *browser) lastTop() int { return max(len(b.rows)-b.paneHeight(), 0) }

func (b *browser) lastHunk() int { return b.rows[len(b.rows)-1].hunk }

// moveBy moves the cursor in the tree, or scrolls the diff pane, by some rows.
func (b *browser) moveBy(by int) {
	if !b.inDiff {
		b.move(b.cursor + by)
		return
	}
	top := min(max(b.top+by, 0), b.lastTop())
	if top == b.top { // nothing left to scroll, but maybe hunks to visit
		b.hunk = min(max(b.hunk+by, 0), b.lastHunk())
		return
	}
	b.top = top
	b.hunk = b.rows[top].hunk
}

func (b *browser) nextHunk(direction int) {
	next := b.hunk + direction
	switch {
	case !b.inDiff && b.current().leaf:
		b.inDiff = true
	case next >= 0 && next <= b.lastHunk():
		b.hunk = next
	default:
		b.inDiff = true
		moved := b.seek(direction, func(*item) bool { return true })
		if moved && direction == backward {
			b.hunk = b.lastHunk()
		}
	}
	b.showHunk()
}

func (b *browser) showHunk() {
	first := slices.IndexFunc(b.rows, func(r row) bool { return r.hunk == b.hunk })
	b.top = min(first, b.lastTop())
}

func (b *browser) toggle() {
	n := b.current()
	if b.inDiff && n.leaf {
		it := n.items[0]
		it.setHunk(b.hunk, !it.keeps(b.hunk))
		return
	}
	keep := checkbox(n.items) != "[x]"
	for _, it := range n.items {
		it.set(keep)
	}
}

// seek moves to the nearest item that matches, wrapping around at the end. It reports whether there is one.
func (b *browser) seek(direction int, matches func(*item) bool) bool {
	for distance := 1; distance <= len(b.nodes); distance++ {
		at := (b.cursor + direction*distance + len(b.nodes)) % len(b.nodes)
		if b.nodes[at].leaf && matches(b.nodes[at].items[0]) {
			b.move(at)
			return true
		}
	}
	b.message = "not found"
	return false
}
