//go:build unix

package gitstate

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
)

// Repo is a real repository, or with an empty Top the lack of one.
type Repo struct {
	Top    string // the working tree
	Dir    string // its git directory
	Common string // the one that linked worktrees share; otherwise Dir

	env []string // the user's, in which git runs
}

// At returns the repository whose working tree starts at top. Git runs there as it does for r.
func (r Repo) At(top string) Repo {
	none := Repo{env: r.env}
	dir := top + "/.git"
	if lookup(r.env, namedTop) == top {
		dir = lookup(r.env, namedDir)
	}
	st := fsx.Probe(dir)
	if !st.Exists() {
		return none
	}
	if !st.IsDir() {
		dir = follow(top, dir, "gitdir: ")
	}
	if dir == "" || !fsx.Probe(dir+"/HEAD").Exists() {
		return none
	}
	common := dir
	if fsx.Probe(dir + "/commondir").IsRegular() {
		common = follow(dir, dir+"/commondir", "")
		if !fsx.Probe(common + "/objects").Exists() {
			return none
		}
	}
	return Repo{Top: top, Dir: dir, Common: common, env: r.env}
}

// Owning returns the repository that a git directory belongs to. It has no Top if it has no working tree.
func (r Repo) Owning(dir string) Repo {
	if dir == r.Dir {
		return r
	}
	for _, top := range []string{fsx.Parent(dir), follow(dir, dir+"/gitdir", ""), configuredTop(dir)} {
		if found := r.At(strings.TrimSuffix(top, "/.git")); found.Dir == dir {
			return found
		}
	}
	return Repo{env: r.env}
}

// configuredTop returns where a submodule's configuration says that its working tree is.
func configuredTop(dir string) string {
	data, _ := fsx.ReadFile(fsx.Disk, dir+"/config")
	settings, _ := parseConfig(data)
	for _, s := range slices.Backward(settings) { // the last one counts
		if s.section == "core" && s.subsection == "" && s.key == "worktree" {
			return absolute(dir, s.value)
		}
	}
	return dir
}

// absolute returns a path that may be relative to base, in its clean form.
func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// storeOf returns the git directory that holds the objects and branches of another.
func (r Repo) storeOf(dir string) string {
	if dir == r.Dir {
		return r.Common
	}
	if fsx.Base(fsx.Parent(dir)) == "worktrees" {
		return fsx.Parent(fsx.Parent(dir))
	}
	return dir
}

// follow resolves a link, or a file that holds a path.
func follow(base, path, prefix string) string {
	if data, err := fsx.ReadFile(fsx.Disk, path); err == nil {
		path = strings.TrimSpace(strings.TrimPrefix(string(data), prefix))
		if !filepath.IsAbs(path) {
			path = base + "/" + path
		}
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// Around returns the repository that dir is in, looking no higher than just below
// ceiling. Git will run with the environment env; nil is this process's.
func Around(dir, ceiling string, env []string) Repo {
	none := Repo{env: env}
	for {
		if r := none.At(dir); r.Top != "" {
			return r
		}
		if dir == ceiling {
			return none
		}
		dir = fsx.Parent(dir)
		if dir == ceiling && lookup(env, namedTop) != dir || dir == "/" {
			return none
		}
	}
}

// Owner returns the outermost git directory that holds path, or "". A .git that
// is a file has none, and is just a file of its working tree.
func (r Repo) Owner(path string, isDir bool) string {
	for _, dir := range []string{r.Common, r.Dir} {
		if dir != "" && fsx.Within(path, dir) {
			return dir
		}
	}
	if at := strings.Index(path, "/.git/"); at >= 0 {
		return path[:at+len("/.git")]
	}
	if isDir && strings.HasSuffix(path, "/.git") {
		return path
	}
	return ""
}

// IsState reports whether path is in a git directory, and is no object or pack.
func (r Repo) IsState(path string) bool {
	dir := r.Owner(path, false)
	return dir != "" && !strings.Contains(path[len(dir):], "/objects/")
}

// Split returns the innermost git directory that holds path, a submodule's or
// linked worktree's included, and the rest of the path. exists says whether a
// file is there, for real or in the workspace.
func (r Repo) Split(path string, exists func(string) bool) (dir, rel string) {
	dir = r.Owner(path, false)
	if dir == "" || dir == path {
		return dir, ""
	}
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

// Bulk reports whether a path in a git directory is stored content or a cache
// of it: added when missing, and never shown.
func Bulk(rel string) bool {
	return fsx.Within(rel, "objects") && rel != "objects/info/alternates" || fsx.Within(rel, "lfs/objects")
}

// IsIndex reports whether path may be an index, whose base must be kept though it is binary.
func IsIndex(path string) bool { return fsx.Base(path) == "index" }

// NeedsBase reports whether a binary file's old content must be kept to tell what a task changed in it.
func NeedsBase(path string) bool { return IsIndex(path) || fsx.Base(fsx.Parent(path)) == "reftable" }

// IsLock reports whether path is a file that git holds while it changes another.
func IsLock(path string) bool {
	return strings.HasSuffix(path, ".lock") && strings.Contains(path, "/.git/") && !strings.Contains(path, "/hooks/")
}
