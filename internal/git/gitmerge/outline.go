package gitmerge

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Outline folds a stack without the contents of the directories that IsNewTree accepts, such as a new node_modules, and
// lists those directories as closed. The entries are enough for any question about git's state.
func Outline(r gitrepo.Repo, layers overlay.Store, stack overlay.Stack) (_ []overlay.Entry, closed []string, _ error) {
	return layers.Outline(stack, func(dir *overlay.Entry) bool { return IsNewTree(r, dir) })
}

// IsNewTree reports whether an entry is a directory of the task's making, outside git's own, which the real project
// still lacks. A directory that has been given a new base was the user's once, so its entries may have real bases.
func IsNewTree(r gitrepo.Repo, e *overlay.Entry) bool {
	isNew := e.After.Mode.IsDir() && !e.Before.Mode.Exists() && !e.Before.Unknown && e.Flags&overlay.Rebased == 0
	return isNew && r.Owner(e.Path, true) == "" && !fsx.Probe(e.Path).Exists()
}
