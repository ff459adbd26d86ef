package union

import (
	"path/filepath"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// gitAlias is the name under which a git directory that lies outside the project can be reached. The name is at the top
// of the project, and appears in no listing.
const gitAlias = ".ws-git"

// Child returns the path of the file called name in dir. It resolves the alias of a git directory outside the project.
func (t *Tree) Child(dir, name string) string {
	if name == gitAlias && dir == t.Root() && len(t.guard.roots) > 1 {
		return t.guard.repo.Common
	}
	return dir + "/" + name
}

// Route is the reverse of Child. It returns the names that lead from the project's root to path, or nil if none do.
func (t *Tree) Route(path string) []string {
	common := t.guard.repo.Common
	switch {
	case fsx.Beneath(path, t.Root()):
		return strings.Split(path[len(t.Root())+1:], "/")
	case len(t.guard.roots) > 1 && fsx.Within(path, common):
		return strings.Split(gitAlias+path[len(common):], "/")
	}
	return nil
}

// IsAliased reports whether path is the git directory that Child gives for the alias.
func (t *Tree) IsAliased(path string) bool {
	return len(t.guard.roots) > 1 && path == t.guard.repo.Common
}

// isPointer reports whether the .git at path is a file or a link, in the workspace or among the real files.
func (t *Tree) isPointer(path string) bool {
	own := t.has(path)
	real := fsx.Probe(path)
	return own.Exists() && (!own.IsDir() || real.Exists() && !real.IsDir())
}

// pointerText returns the content for a .git that is a file or a link. It names the same git directory as the real
// .git, but by a relative path, so that git stays among the workspace's files. It is "" if no such path exists.
func (t *Tree) pointerText(path string) string {
	top := fsx.Parent(path)
	target := t.guard.repo.At(top)
	if target.Top == "" || target.Dir == path || !fsx.WithinAny(target.Common, t.guard.roots) {
		return ""
	}
	common, _ := fsx.ReadFile(fsx.Disk, target.Dir+"/commondir") // most have none
	if filepath.IsAbs(string(common)) {
		return ""
	}
	dir := target.Dir
	if !fsx.Within(dir, t.Root()) {
		if !fsx.Within(dir, t.guard.repo.Common) {
			return ""
		}
		dir = t.Root() + "/" + gitAlias + dir[len(t.guard.repo.Common):]
	}
	relative, _ := filepath.Rel(top, dir) // both are absolute
	return "gitdir: " + relative + "\n"
}
