//go:build linux

package tui

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"golang.org/x/term"
)

// node is a row of the file tree: a directory or an item.
type node struct {
	label string
	depth int
	items []*item // those beneath a directory, or the one
	leaf  bool
}

// browser is the state of the full-screen review.
type browser struct {
	screen  tcell.Screen
	review  *review.Review
	color   bool
	items   []*item
	nodes   []node
	flagged map[string]bool // names with findings

	cursor, treeTop int
	inDiff          bool
	rows            []row // of the pane, for the node at the cursor
	hunk            int
	top, left       int
	unified         bool // even when there is room for two sides
	page            []string

	typing, confirming bool
	query, message     string
}

const (
	barRows  = 2       // the title and the footer
	sideStep = 8       // columns that one key scrolls sideways
	toTheEnd = 1 << 30 // more rows than there are
	forward  = 1
	backward = -1
)

// Browse shows the review full screen. It returns nil if the user leaves without applying.
func Browse(r *review.Review, style review.Style) (*Choice, error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !style.Terminal {
		return nil, workspace.NewError(workspace.ErrUsage, errors.New("-i needs a terminal"), "use ws review, or ws apply -p")
	}
	b := &browser{review: r, color: style.Color, items: itemsOf(r, style), flagged: map[string]bool{}}
	if len(b.items) == 0 {
		return nil, workspace.NewError(workspace.ErrUsage, errors.New("all the changes are outside the project"), "add --outside")
	}
	var err error
	b.screen, err = tcell.NewScreen()
	if err == nil {
		err = b.screen.Init()
	}
	if err != nil {
		return nil, workspace.NewError(workspace.ErrFailed, fmt.Errorf("this terminal can't be used: %w", err),
			"set TERM, or use ws apply -p")
	}
	defer b.screen.Fini()
	for _, f := range r.Findings {
		b.flagged[f.Path] = true
	}
	b.nodes = treeOf(b.items)
	b.move(slices.IndexFunc(b.nodes, func(n node) bool { return n.leaf }))
	return b.interact(), nil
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
			if apply {
				return choiceOf(b.items)
			}
			if done {
				return nil
			}
		}
	}
}

func treeOf(items []*item) (nodes []node) {
	var open []int // the directories around the last item
	for _, it := range items {
		parts := []string{it.name}
		if it.change != nil {
			parts = strings.Split(it.name, "/")
		}
		dirs := parts[:len(parts)-1]
		depth := 0
		for depth < min(len(open), len(dirs)) && nodes[open[depth]].label == dirs[depth]+"/" {
			depth++
		}
		open = open[:depth]
		for ; depth < len(dirs); depth++ {
			open = append(open, len(nodes))
			nodes = append(nodes, node{label: dirs[depth] + "/", depth: depth})
		}
		for _, at := range open {
			nodes[at].items = append(nodes[at].items, it)
		}
		nodes = append(nodes, node{label: parts[depth], depth: depth, items: []*item{it}, leaf: true})
	}
	return nodes
}

func (b *browser) current() node { return b.nodes[b.cursor] }

func (b *browser) move(to int) {
	b.cursor = min(max(to, 0), len(b.nodes)-1)
	b.hunk = 0
	b.top = 0
	b.left = 0
	b.layOut()
}

var help = strings.Split(`Keys

  j k, up down     move in the tree, or scroll the diff
  tab, enter       switch between the tree and the diff
  ] [              next and previous hunk, on into other files
  PgDn PgUp, g G   a page, the start, the end
  left right       scroll long lines
  space            keep or drop the file or directory; in the diff, the hunk
  A D              keep or drop everything
  S                split the hunk
  /  n N           search names and changed lines; next, previous
  f                list the findings
  F                go to the next file with a finding
  s                one column or side by side, if the window is wide
  a                apply what is kept, and leave the rest pending
  q                leave without applying

Press any key.`, "\n")

// press handles a key.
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
	case b.typing:
		b.edit(event)
		return false, false
	case b.page != nil:
		b.page = nil
		return false, false
	}
	page := b.paneHeight() - 1
	switch key {
	case "j", "Down":
		b.step(1)
	case "k", "Up":
		b.step(-1)
	case "PgDn":
		b.step(page)
	case "PgUp":
		b.step(-page)
	case "G", "End":
		b.step(toTheEnd)
	case "g", "Home":
		b.step(-toTheEnd)
	case "q", "Esc":
		return true, false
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
	case " ":
		b.toggle()
	case "A", "D":
		for _, it := range b.items {
			it.set(key == "A")
		}
	case "S":
		b.splitHunk()
	case "s":
		b.unified = !b.unified
		b.layOut()
		b.showHunk()
	case "/":
		b.typing = true
		b.query = ""
	case "n":
		b.search(forward, false)
	case "N":
		b.search(backward, false)
	case "f":
		b.page = []string{fmt.Sprintf("%d findings; press any key", len(b.review.Findings)), ""}
		for _, f := range b.review.Findings {
			b.page = append(b.page, f.String())
		}
	case "F":
		b.seek(forward, func(it *item) bool { return b.flagged[it.name] })
	case "?":
		b.page = help
	case "a":
		b.confirming = true
	}
	return false, false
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

// lastTop is as far as the pane scrolls.
func (b *browser) lastTop() int { return max(len(b.rows)-b.paneHeight(), 0) }

func (b *browser) lastHunk() int { return b.rows[len(b.rows)-1].hunk }

func (b *browser) step(by int) {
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
	keep := box(n.items) != "[x]"
	for _, it := range n.items {
		it.set(keep)
	}
}

// seek moves to the nearest item that matches, going round the end.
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

func (b *browser) edit(event *tcell.EventKey) {
	switch event.Key() {
	case tcell.KeyRune:
		b.query += string(event.Rune())
	case tcell.KeyBackspace, tcell.KeyBackspace2:
		runes := []rune(b.query)
		b.query = string(runes[:max(len(runes)-1, 0)])
	case tcell.KeyEnter:
		b.typing = false
		b.search(forward, true)
	case tcell.KeyEscape:
		b.typing = false
		b.query = ""
	}
}

// search goes to the next hunk or name that holds the query. A fresh one may stay in the current hunk.
func (b *browser) search(direction int, fresh bool) {
	query := strings.ToLower(b.query)
	if query == "" {
		return
	}
	hunk := -1
	if n := b.current(); n.leaf {
		from := b.hunk
		if !fresh {
			from += direction
		}
		hunk = n.items[0].findHunk(query, from, direction)
	}
	if hunk < 0 {
		found := b.seek(direction, func(it *item) bool {
			hunk = it.firstMatch(query, direction)
			return hunk >= 0
		})
		if !found {
			return
		}
	}
	b.showMatch(hunk, query)
}

// showMatch scrolls to a hunk, and further if the query would be below the pane.
func (b *browser) showMatch(hunk int, query string) {
	const rowsAbove = 2
	b.hunk = hunk
	b.showHunk()
	at := slices.IndexFunc(b.rows[b.top:], func(r row) bool {
		return r.hunk == hunk && holds(r.old.Text+r.new.Text, query)
	})
	if at >= b.paneHeight() {
		b.top += at - rowsAbove
	}
}

// firstMatch returns the hunk where a search that enters the item stops, or -1.
func (it *item) firstMatch(query string, direction int) int {
	if holds(it.name, query) {
		return 0
	}
	from := 0
	if direction == backward {
		from = max(len(it.load().Hunks)-1, 0)
	}
	return it.findHunk(query, from, direction)
}

// findHunk returns the nearest hunk that holds the query, or -1.
func (it *item) findHunk(query string, from, direction int) int {
	d := it.load()
	matches := func(l review.Line) bool { return holds(l.Text, query) }
	for hunk := from; hunk >= 0 && hunk < len(d.Hunks); hunk += direction {
		if slices.ContainsFunc(d.Lines(hunk, false), matches) {
			return hunk
		}
	}
	return -1
}

// holds looks for a query, which is in lower case, whatever the case of s.
func holds(s, query string) bool { return strings.Contains(strings.ToLower(s), query) }
