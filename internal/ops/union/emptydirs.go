//go:build unix

package union

import (
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
)

// A workspace stores git's state by meaning, and an empty directory such as refs/heads/feat means nothing. Git makes
// one a moment before it puts a ref there, and the view may be loaded again in between. So the Tree remembers such
// directories, and makes them again along with whatever is put in them.

// rememberDir notes a directory that has just been made, if it is part of git's state.
func (t *Tree) rememberDir(path string) {
	if t.guard.repo.KindAt(path) == gitdir.State {
		t.emptyDirs[path] = true
	}
}

// isForgottenDir reports whether a path is a remembered directory that the view lacks.
func (t *Tree) isForgottenDir(path string) bool { return t.emptyDirs[path] && !t.has(path).Exists() }

// remakeDirs makes the forgotten directories above some paths.
func (t *Tree) remakeDirs(e editor, paths []string) error {
	for _, dir := range slices.Sorted(maps.Keys(t.emptyDirs)) {
		isAbove := func(path string) bool { return fsx.Beneath(path, dir) }
		if !slices.ContainsFunc(paths, isAbove) || !t.isForgottenDir(dir) {
			continue
		}
		if err := e.make(dir, fsx.Dir|0o755, ""); err != nil {
			return err
		}
	}
	return nil
}
