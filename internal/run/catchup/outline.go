package catchup

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// outline is a stack's entries without the contents of the directories that a task has made and the project lacks, such
// as installed packages. Nothing of the user's can be in such a directory, so a catch-up need not read its entries.
type outline struct {
	entries []overlay.Entry
	closed  []string // the directories whose contents are left out
}

func (r Request) outline(stack overlay.Stack) (o outline, err error) {
	o.entries, o.closed, err = gitmerge.Outline(r.Repo, r.Layers, stack)
	return o, err
}

// toMerge returns the entries of a stack that the merge needs, and a memo of their real files. o is its outline.
func (r Request) toMerge(stack overlay.Stack, o outline) ([]overlay.Entry, *memo, error) {
	entries := r.withParentDirs(stack, o.entries)
	planned := withoutNewTrees(r.Repo, entries)
	m := newMemo(r.Repo, planned)
	hasAppeared := func(dir string) bool { return fsx.Probe(dir).Exists() } // since the outline was read
	if !mayHaveRenames(entries, m.stale) && !slices.ContainsFunc(o.closed, hasAppeared) {
		return planned, m, nil
	}
	entries, err := r.Layers.Fold(stack)
	entries = r.withParentDirs(stack, entries)
	return entries, newMemo(r.Repo, withoutNewTrees(r.Repo, entries)), err
}

// mayHaveRenames reports whether the user has changed something that the task deleted, and so may have renamed.
func mayHaveRenames(entries []overlay.Entry, stale []string) bool {
	return slices.ContainsFunc(stale, func(path string) bool {
		return !overlay.Find(entries, path).After.Mode.Exists()
	})
}

// withoutNewTrees leaves out the entries beneath the directories that gitmerge.IsNewTree accepts.
func withoutNewTrees(repo gitrepo.Repo, entries []overlay.Entry) []overlay.Entry {
	var kept []overlay.Entry
	start := 0 // of the entries that are yet to be copied to kept
	for i := 0; i < len(entries)-1; i++ {
		if dir := &entries[i]; fsx.Beneath(entries[i+1].Path, dir.Path) && gitmerge.IsNewTree(repo, dir) {
			kept = append(kept, entries[start:i+1]...)
			i += len(overlay.Beneath(entries, dir.Path))
			start = i + 1
		}
	}
	if start == 0 {
		return entries // a copy of many entries is slow
	}
	return append(kept, entries[start:]...)
}
