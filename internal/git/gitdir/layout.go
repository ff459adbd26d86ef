package gitdir

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/config"
)

// Layout is where a real repository is. An empty Top means that there is no repository.
type Layout struct {
	Top    string // the working tree
	Dir    string // its git directory
	Common string // the git directory that linked worktrees share; otherwise Dir
	Refs   string // where the refs are, if extensions.refStorage puts them outside Common; otherwise ""
}

// Find returns the layout of the working tree at top; zero if there is no repository. dir is the git directory, or a
// file or link that leads there.
func Find(top, dir string) Layout {
	st := fsx.Probe(dir)
	if !st.Exists() {
		return Layout{}
	}
	if !st.IsDir() {
		dir = Follow(top, dir, "gitdir: ")
	}
	if dir == "" || !fsx.Probe(dir+"/HEAD").Exists() {
		return Layout{}
	}
	l := Layout{Top: top, Dir: dir, Common: dir}
	if fsx.Probe(dir + "/commondir").IsRegular() {
		l.Common = Follow(dir, dir+"/commondir", "")
		if !fsx.Probe(l.Common + "/objects").Exists() {
			return Layout{}
		}
	}
	// Where refs/heads is a directory the refs are beside it, and the configuration need not be read.
	if !fsx.Probe(l.Common + "/refs/heads").IsDir() {
		configuration, _ := fsx.ReadFile(fsx.Disk, l.Common+"/config") // without it, git has its defaults
		if refs := refsDir(l.Common, configuration); refs != l.Common {
			l.Refs = refs
		}
	}
	return l
}

// refsDir returns the directory in which a repository with some configuration keeps its refs.
func refsDir(common string, configuration []byte) string {
	_, dir := config.RefStorage(configuration)
	if dir == "" {
		return common
	}
	resolved, _ := filepath.EvalSymlinks(Absolute(common, dir))
	return cmp.Or(resolved, Absolute(common, dir))
}

// Follow resolves a symbolic link, or a file that holds a path after a prefix, as a .git file does after "gitdir: ". A
// relative path in the file starts from base. Follow returns "" if the target does not exist.
func Follow(base, path, prefix string) string {
	if data, err := fsx.ReadFile(fsx.Disk, path); err == nil {
		path = strings.TrimSpace(strings.TrimPrefix(string(data), prefix))
		if !filepath.IsAbs(path) {
			path = base + "/" + path
		}
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// Absolute returns the clean absolute form of a path that may be relative to base.
func Absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// CommonIn returns Common if that is beneath a directory, and otherwise "".
func (l Layout) CommonIn(dir string) string {
	if fsx.Beneath(l.Common, dir) {
		return l.Common
	}
	return ""
}

// Dirs returns the directories that hold the repository. One may be inside another.
func (l Layout) Dirs() []string {
	dirs := slices.Compact([]string{l.Common, l.Dir, l.Refs})
	return slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
}

// Owner returns the outermost git directory that holds path, or "". The layout's own directories count, and so does any
// directory called .git. A .git that is a file is just a file of its working tree.
func (l Layout) Owner(path string, isDir bool) string {
	isInTree := l.Top != "" && fsx.Within(path, l.Top)
	for _, dir := range [...]string{l.Common, l.Dir, l.Refs} {
		// A bare repository may have its worktrees inside it.
		if dir != "" && fsx.Within(path, dir) && !(isInTree && fsx.Within(l.Top, dir)) {
			return l.standsFor(dir)
		}
	}
	start := 0
	if isInTree {
		start = len(l.Top)
	}
	if at := strings.Index(path[start:], "/.git/"); at >= 0 {
		return path[:start+at+len("/.git")]
	}
	if isDir && strings.HasSuffix(path[start:], "/.git") {
		return path
	}
	return ""
}

func (l Layout) standsFor(dir string) string {
	if dir == l.Refs {
		return l.Common
	}
	return dir
}

// Split returns the innermost git directory that holds path, a submodule's or a linked worktree's included,
// and the rest of the path. A path in Refs counts as the same one in Common.
// exists says whether a file is there, for real or in the workspace.
func (l Layout) Split(path string, exists func(path string) bool) (dir, rel string) {
	if l.Refs != "" && fsx.Within(path, l.Refs) {
		path = l.Common + path[len(l.Refs):]
	}
	dir = l.Owner(path, false)
	if dir == "" || dir == path {
		return dir, ""
	}
	return SplitWithin(dir, path, exists)
}

// SplitWithin is Split for a path that is known to be beneath the git directory dir.
func SplitWithin(dir, path string, exists func(path string) bool) (innermost, rel string) {
	for end := len(dir); ; {
		rel = path[len(dir)+1:]
		nested := strings.HasPrefix(rel, "modules/") || strings.HasPrefix(rel, "worktrees/")
		next := strings.IndexByte(path[end+1:], '/')
		if !nested || next < 0 {
			return dir, rel
		}
		end += 1 + next
		if exists(path[:end] + "/HEAD") {
			dir = path[:end]
		}
	}
}

// CommonOf returns the git directory that holds the objects and branches for the git directory dir, and the prefix that
// dir's parts have in a state. For a linked worktree's .git/worktrees/x, the results are .git and "worktrees/x/".
func CommonOf(dir string) (common, worktree string) {
	if dir == "" || fsx.Base(fsx.Parent(dir)) != "worktrees" || fsx.Base(dir) == ".git" {
		return dir, ""
	}
	return fsx.Parent(fsx.Parent(dir)), "worktrees/" + fsx.Base(dir) + "/"
}

// KindAt returns the kind of a path, going by the real repositories.
func (l Layout) KindAt(path string) Kind {
	_, rel := l.Split(path, IsReal)
	return KindOf(rel)
}

// IsLock reports whether path is a lock file, which git holds while changing the file of the same name without ".lock".
func (l Layout) IsLock(path string) bool {
	return strings.HasSuffix(path, ".lock") && l.KindAt(path) == Fleeting
}

// IsTable reports whether path is in a repository's reftable directory.
func (l Layout) IsTable(path string) bool {
	_, rel := l.Split(path, IsReal)
	return fsx.Beneath(rel, "reftable")
}

// IsReal reports whether there is a real file at path.
func IsReal(path string) bool { return fsx.Probe(path).Exists() }
