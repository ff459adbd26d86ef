//go:build linux

package tui

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/review"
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

// Browse shows the review full screen. It returns nil if the user leaves without applying.
func Browse(r *review.Review, style review.Style) (*Choice, error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !style.Terminal {
		return nil, fault.New(fault.Usage, "-i needs a terminal").Next("use ws review, or ws apply -p")
	}
	b := &browser{review: r, color: style.Color, items: itemsOf(r, style), flagged: map[string]bool{}}
	if len(b.items) == 0 {
		return nil, fault.New(fault.Usage, "all the changes are outside the project").Next("add --outside")
	}
	var err error
	if b.screen, err = tcell.NewScreen(); err == nil {
		err = b.screen.Init()
	}
	if err != nil {
		return nil, fault.New(fault.Failed, "this terminal can't be used: %w", err).Next("set TERM, or use ws apply -p")
	}
	defer b.screen.Fini()
	for _, f := range r.Findings {
		b.flagged[f.Path] = true
	}
	b.nodes = treeOf(b.items)
	for b.move(slices.IndexFunc(b.nodes, func(n node) bool { return n.leaf })); ; {
		b.draw()
		switch event := b.screen.PollEvent().(type) {
		case nil, *tcell.EventError:
			return nil, nil
		case *tcell.EventResize:
			b.screen.Sync()
			b.layOut()
		case *tcell.EventKey:
			if done, apply := b.press(event); apply {
				return choiceOf(b.items), nil
			} else if done {
				return nil, nil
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
		depth := 0
		for depth < len(open) && depth < len(parts)-1 && nodes[open[depth]].label == parts[depth]+"/" {
			depth++
		}
		for open = open[:depth]; depth < len(parts)-1; depth++ {
			open, nodes = append(open, len(nodes)), append(nodes, node{label: parts[depth] + "/", depth: depth})
		}
		for _, at := range open {
			nodes[at].items = append(nodes[at].items, it)
		}
		nodes = append(nodes, node{parts[depth], depth, []*item{it}, true})
	}
	return nodes
}

func (b *browser) current() node { return b.nodes[b.cursor] }

func (b *browser) move(to int) {
	b.cursor, b.hunk, b.top, b.left = min(max(to, 0), len(b.nodes)-1), 0, 0, 0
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
	_, height := b.screen.Size()
	if steps, ok := map[string]int{"j": 1, "Down": 1, "k": -1, "Up": -1, "PgDn": height - 3, "PgUp": 3 - height, "G": 1 << 30, "End": 1 << 30, "g": -1 << 30, "Home": -1 << 30}[key]; ok {
		b.step(steps)
	}
	switch key {
	case "q", "Esc":
		return true, false
	case "Tab", "Enter":
		b.inDiff = !b.inDiff
	case "Left", "h":
		b.left = max(b.left-8, 0)
	case "Right", "l":
		b.left += 8
	case "]", "[":
		b.nextHunk(map[string]int{"]": 1, "[": -1}[key])
	case " ":
		b.toggle()
	case "A", "D":
		for _, it := range b.items {
			it.set(key == "A")
		}
	case "S":
		if n := b.current(); n.leaf && n.items[0].change != nil && n.items[0].change.Divisible() && len(n.items[0].load().Hunks) > 0 {
			n.items[0].split(b.hunk)
			b.layOut()
		}
	case "s":
		b.unified = !b.unified
		b.layOut()
		b.showHunk()
	case "/":
		b.typing, b.query = true, ""
	case "n", "N":
		b.search(map[string]int{"n": 1, "N": -1}[key], false)
	case "f":
		b.page = []string{fmt.Sprintf("%d findings; press any key", len(b.review.Findings)), ""}
		for _, f := range b.review.Findings {
			b.page = append(b.page, f.String())
		}
	case "F":
		b.seek(1, 1, func(it *item) bool { return b.flagged[it.name] })
	case "?":
		b.page = help
	case "a":
		b.confirming = true
	}
	return false, false
}

func (b *browser) step(by int) {
	if !b.inDiff {
		b.move(b.cursor + by)
		return
	}
	_, height := b.screen.Size()
	top := min(max(b.top+by, 0), max(len(b.rows)-(height-2), 0))
	if last := b.rows[len(b.rows)-1].hunk; top == b.top { // nothing left to scroll, but maybe hunks to visit
		b.hunk = min(max(b.hunk+by, 0), last)
		return
	}
	b.top, b.hunk = top, b.rows[top].hunk
}

func (b *browser) nextHunk(by int) {
	if next := b.hunk + by; !b.inDiff && b.current().leaf {
		b.inDiff = true
	} else if next >= 0 && next <= b.rows[len(b.rows)-1].hunk {
		b.hunk = next
	} else if b.inDiff = true; b.seek(by, 1, func(*item) bool { return true }) && by < 0 {
		b.hunk = b.rows[len(b.rows)-1].hunk
	}
	b.showHunk()
}

func (b *browser) showHunk() {
	_, height := b.screen.Size()
	b.top = min(slices.IndexFunc(b.rows, func(r row) bool { return r.hunk == b.hunk }), max(len(b.rows)-(height-2), 0))
}

func (b *browser) toggle() {
	n := b.current()
	if it := n.items[0]; b.inDiff && n.leaf {
		it.setHunk(b.hunk, !it.keeps(b.hunk))
		return
	}
	keep := box(n.items) != "[x]"
	for _, it := range n.items {
		it.set(keep)
	}
}

// seek moves to the nearest item that matches, from some rows away and round the end.
func (b *browser) seek(direction, from int, matches func(*item) bool) bool {
	for distance := from; distance <= len(b.nodes); distance++ {
		if at := (b.cursor + direction*distance + len(b.nodes)) % len(b.nodes); b.nodes[at].leaf && matches(b.nodes[at].items[0]) {
			b.move(at)
			return true
		}
	}
	b.message = "not found"
	return false
}

func (b *browser) edit(event *tcell.EventKey) {
	switch runes := []rune(b.query); event.Key() {
	case tcell.KeyRune:
		b.query += string(event.Rune())
	case tcell.KeyBackspace, tcell.KeyBackspace2:
		b.query = string(runes[:max(len(runes)-1, 0)])
	case tcell.KeyEnter:
		b.typing = false
		b.search(1, true)
	case tcell.KeyEscape:
		b.typing, b.query = false, ""
	}
}

// search goes to the next hunk or name that holds the query.
func (b *browser) search(direction int, fresh bool) {
	query := strings.ToLower(b.query)
	find := func(it *item, from int) int {
		for d := it.load(); from >= 0 && from < len(d.Hunks); from += direction {
			if slices.ContainsFunc(d.Lines(from, false), func(l review.Line) bool { return strings.Contains(strings.ToLower(l.Text), query) }) {
				return from
			}
		}
		return -1
	}
	hunk := -1
	if n := b.current(); query == "" {
		return
	} else if n.leaf && fresh {
		hunk = find(n.items[0], b.hunk)
	} else if n.leaf {
		hunk = find(n.items[0], b.hunk+direction)
	}
	if hunk >= 0 || b.seek(direction, 1, func(it *item) bool {
		if hunk = 0; strings.Contains(strings.ToLower(it.name), query) {
			return true
		}
		hunk = find(it, max(-direction*(len(it.load().Hunks)-1), 0))
		return hunk >= 0
	}) {
		b.hunk = hunk
		b.showHunk()
		_, height := b.screen.Size()
		at := slices.IndexFunc(b.rows[b.top:], func(r row) bool {
			return r.hunk == hunk && strings.Contains(strings.ToLower(r.old.Text+r.new.Text), query)
		})
		if at >= height-2 {
			b.top += at - 2
		}
	}
}
