package tui

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
)

// changeSet is a set of changes laid out as a file tree: all the pending changes, or the changes of one revision.
type changeSet struct {
	title   string // "" for all the pending changes
	review  *review.Review
	items   []*item
	nodes   []node
	flagged map[string]bool // the names of the items that have findings
}

// node is a row of the file tree: a directory or an item.
type node struct {
	label string
	depth int
	items []*item // every item beneath a directory, or a leaf's one item
	leaf  bool
}

func newChangeSet(title string, r *review.Review, items []*item) *changeSet {
	s := &changeSet{title: title, review: r, items: items, nodes: treeOf(items), flagged: map[string]bool{}}
	for _, f := range r.Findings {
		s.flagged[f.Path] = true
	}
	return s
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

// revision is a step or a commit, whose changes the user can read separately.
type revision struct {
	title string
	about string // the step's command, or the commit's message
	load  func(context.Context) (*review.Review, error)
	step  int // 0 for a commit
}

// findRevisions lists the steps that changed something, and then the commits.
func (b *browser) findRevisions(ctx context.Context) ([]revision, error) {
	revisions, err := b.source.steps(ctx)
	if err != nil {
		return nil, err
	}
	whole := b.whole.review
	commits, err := whole.Commits(ctx)
	for _, c := range commits {
		load := func(ctx context.Context) (*review.Review, error) { return whole.OfCommit(ctx, c) }
		revisions = append(revisions, revision{
			fmt.Sprintf("commit %.7s: %s", c.Name, c.Subject), c.Subject + "\n\n" + c.Body, load, 0,
		})
	}
	return revisions, err
}

// showRevision shows the next or the previous revision. After the last revision, all the pending changes come again.
func (b *browser) showRevision(direction int) {
	ctx := context.Background()
	if b.revisions == nil {
		var err error
		b.revisions, err = b.findRevisions(ctx)
		b.showError(err)
	}
	if len(b.revisions) == 0 {
		b.message = cmp.Or(b.message, "there are no steps or commits")
		return
	}
	places := len(b.revisions) + 1
	b.revision = (b.revision + direction + places) % places
	if b.revision == 0 {
		b.open(b.whole)
		return
	}
	at := b.revisions[b.revision-1]
	r, err := at.load(ctx)
	if err != nil {
		r = b.whole.review.Emptied()
		b.showError(err)
	}
	about := &item{name: "(about)", about: func() []string { return strings.Split(at.about, "\n") }}
	items := itemsOf(r, b.style)
	b.open(newChangeSet(fmt.Sprintf("%d/%d, %s", b.revision, len(b.revisions), at.title), r, append(items, about)))
}

func (b *browser) showError(err error) {
	if err != nil {
		b.message = text.Line(err.Error())
	}
}
