package ground

import (
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// IsCheckoutOf reports whether the snapshot g is known to hold exactly the files of an index, apart from ignored files.
// indexTime is when the index was written. IsCheckoutOf reads no file: the index must have the metadata of the very
// files that the snapshot copied. So the answer is false for a submodule, a sparse checkout or a file that was touched.
func (s Source) IsCheckoutOf(ctx context.Context, g Ground, staged index.Index, indexTime int64) bool {
	inv, invErr := readInventory(s.Layers, g.Layers[0])
	changes, changesErr := s.Layers.Files(g.Layers)
	if cmp.Or(invErr, changesErr) != nil {
		return false
	}
	c := checkoutTest{root: s.root(), inventory: inv, changes: changes, staged: staged, indexTime: indexTime}
	c.visit("")
	return c.matched == len(staged.Entries) && c.areIgnored(ctx, s.Repo, c.untracked)
}

// checkoutTest holds the state of one call of IsCheckoutOf. Its paths are relative to root, as an inventory's are.
type checkoutTest struct {
	root      string
	inventory inventory
	changes   []overlay.Entry
	staged    index.Index
	indexTime int64

	matched   int   // how many entries of the index describe a file of the snapshot
	untracked []row // the outermost paths that the index lacks
}

// children returns what the snapshot has in a directory. Each row is named by its path.
func (c *checkoutTest) children(dir string) (rows []row) {
	changes := overlay.Beneath(c.changes, c.root+dir)
	for _, e := range changes {
		if fsx.Parent(e.Path) == c.root+dir && e.After.Mode.Exists() {
			rows = append(rows, row{name: e.Path[len(c.root):], original: stampOfVersion(e.After)})
		}
	}
	for _, r := range cmp.Or(c.inventory.findDir(dir), &inventoryDir{}).rows {
		r.name = dir + "/" + r.name
		if len(changes) == 0 || overlay.Find(changes, c.root+r.name) == nil {
			rows = append(rows, r)
		}
	}
	return rows
}

func (c *checkoutTest) visit(dir string) {
	for _, r := range c.children(dir) {
		o := r.original
		switch entries := c.staged.Lookup(r.name[1:]); {
		case len(entries) == 1 && !o.mode.IsDir() && !r.isShared && entries[0].Describes(o.stat(), c.indexTime):
			c.matched++
		case o.mode.IsDir() && c.staged.Holds(r.name[1:]):
			c.visit(r.name)
		default:
			c.untracked = append(c.untracked, r)
		}
	}
}

// areIgnored reports whether each path is ignored, or is a directory of ignored paths, which git clean leaves too.
func (c *checkoutTest) areIgnored(ctx context.Context, repo gitrepo.Repo, rows []row) bool {
	slices.SortFunc(rows, func(a, b row) int { return fsx.Compare(a.name, b.name) })
	candidates := make([]gitrepo.Candidate, len(rows))
	for i, r := range rows {
		candidates[i] = gitrepo.Candidate{Path: c.root + r.name, IsDir: r.original.mode.IsDir()}
	}
	var inner []row
	for i, isIgnored := range repo.MatchIgnored(ctx, candidates) {
		if isIgnored {
			continue
		}
		children := c.children(rows[i].name)
		if !candidates[i].IsDir || len(children) == 0 {
			return false
		}
		inner = append(inner, children...)
	}
	return inner == nil || c.areIgnored(ctx, repo, inner)
}
