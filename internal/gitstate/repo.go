//go:build linux

package gitstate

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
)

// Repo is a real repository. The zero Repo is none.
type Repo struct {
	Top    string // the working tree
	Dir    string // its git directory
	Common string // the one that linked worktrees share; otherwise Dir
}

// At returns the repository whose working tree starts at top.
func At(top string) Repo {
	r := Repo{Top: top, Dir: top + "/.git"}
	if st := fsx.Probe(r.Dir); !st.Exists() {
		return Repo{}
	} else if !st.IsDir() {
		r.Dir = follow(top, r.Dir, "gitdir: ")
	}
	if r.Dir == "" || !fsx.Probe(r.Dir+"/HEAD").Exists() {
		return Repo{}
	}
	if r.Common = r.Dir; fsx.Probe(r.Dir + "/commondir").IsRegular() {
		if r.Common = follow(r.Dir, r.Dir+"/commondir", ""); !fsx.Probe(r.Common + "/objects").Exists() {
			return Repo{}
		}
	}
	return r
}

// follow resolves a link, or a file that holds a path.
func follow(base, path, prefix string) string {
	if data, err := fsx.ReadFile(fsx.Disk, path); err == nil {
		if path = strings.TrimSpace(strings.TrimPrefix(string(data), prefix)); !filepath.IsAbs(path) {
			path = base + "/" + path
		}
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// Around returns the repository that dir is in, looking no higher than just below ceiling.
func Around(dir, ceiling string) Repo {
	for {
		if r := At(dir); r.Top != "" {
			return r
		}
		if dir == ceiling {
			return Repo{}
		}
		if dir = fsx.Parent(dir); dir == ceiling || dir == "/" {
			return Repo{}
		}
	}
}

// localVariables point git at a repository or change how it reads one.
var localVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_OBJECT_DIRECTORY",
	"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_IMPLICIT_WORK_TREE",
	"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE", "GIT_INTERNAL_SUPER_PREFIX",
	"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

// CleanEnv returns env without the variables that git gives its hooks.
func CleanEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains(localVariables, name)
	})
}

// Git is a way to run git.
type Git struct {
	Dir string
	Env []string // added to a clean environment
}

// Git runs git in the repository's working tree, with extra environment settings.
func (r Repo) Git(env ...string) Git { return Git{r.Top, env} }

// Command prepares git with args. It takes no optional locks, and starts no monitor or fetch.
func (g Git) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = g.Dir
	cmd.Env = slices.Concat(CleanEnv(os.Environ()), []string{"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0"}, g.Env)
	return cmd
}

// Run returns git's output, or an error with its message.
func (g Git) Run(ctx context.Context, input []byte, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := g.Command(ctx, args...)
	if cmd.Stderr = &stderr; input != nil {
		cmd.Stdin = bytes.NewReader(input)
	}
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("git %s: %s (%w)", args[0], bytes.TrimSpace(stderr.Bytes()), err)
	}
	return string(out), nil
}

// Line is Run for a one-line answer.
func (g Git) Line(ctx context.Context, args ...string) (string, error) {
	out, err := g.Run(ctx, nil, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// List is Run for an answer whose items each end in a NUL.
func (g Git) List(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.Run(ctx, nil, args...)
	items := strings.Split(out, "\x00")
	return items[:len(items)-1], err
}

// Joined is the input that git's -z options read.
func Joined(items []string) []byte {
	data := []byte{}
	for _, item := range items {
		data = append(append(data, item...), 0)
	}
	return data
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
	} else if isDir && strings.HasSuffix(path, "/.git") {
		return path
	}
	return ""
}

// Split returns the innermost git directory that holds path, a submodule's or
// linked worktree's included, and the rest of the path. exists says whether a
// file is there, for real or in the workspace.
func (r Repo) Split(path string, exists func(string) bool) (dir, rel string) {
	if dir = r.Owner(path, false); dir == "" || dir == path {
		return dir, ""
	}
	for end := len(dir); ; {
		rel = path[len(dir)+1:]
		nested := strings.HasPrefix(rel, "modules/") || strings.HasPrefix(rel, "worktrees/")
		next := strings.IndexByte(path[end+1:], '/')
		if !nested || next < 0 {
			return dir, rel
		}
		if end += 1 + next; exists(path[:end] + "/HEAD") {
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
