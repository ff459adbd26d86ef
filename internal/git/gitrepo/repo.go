package gitrepo

import (
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
)

// Repo is one of the user's real repositories. An empty Top means that there is no repository.
type Repo struct {
	gitdir.Layout
	env []string // the user's environment, in which git runs
}

// At returns the repository whose working tree starts at top. Git runs there with r's environment.
func (r Repo) At(top string) Repo {
	dir := top + "/.git"
	if gitcmd.Lookup(r.env, gitcmd.NamedTop) == top {
		dir = gitcmd.Lookup(r.env, gitcmd.NamedDir)
	}
	return Repo{gitdir.Find(top, dir), r.env}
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
		if dir == ceiling && gitcmd.Lookup(env, gitcmd.NamedTop) != dir || dir == "/" {
			return none
		}
	}
}

// Owning returns the repository whose git directory is dir. The result has no Top if there is no working tree.
func (r Repo) Owning(dir string) Repo {
	if dir == r.Dir {
		return r
	}
	configuration, _ := fsx.ReadFile(fsx.Disk, dir+"/config") // only a submodule's names a working tree
	configured, _ := config.Get(configuration, "core.worktree")
	tops := []string{fsx.Parent(dir), gitdir.Follow(dir, dir+"/gitdir", ""), gitdir.Absolute(dir, configured)}
	for _, top := range tops {
		if found := r.At(strings.TrimSuffix(top, "/.git")); found.Dir == dir {
			return found
		}
	}
	return Repo{env: r.env}
}

// Git returns a git that runs in the repository's working tree, with more environment settings.
func (r Repo) Git(env ...string) gitcmd.Git {
	if r.IsNamed() {
		env = append([]string{"GIT_DIR=" + r.Dir, "GIT_WORK_TREE=" + r.Top}, env...)
	}
	return r.GitIn(r.Top, env...)
}

// GitIn returns a git that runs in another directory, with the user's environment and more settings.
func (r Repo) GitIn(dir string, env ...string) gitcmd.Git { return gitcmd.In(dir, r.env, env...) }

// FetchingGit is like Git, but the git fetches the objects that a partial clone lacks, as the user's own git would.
func (r Repo) FetchingGit(env ...string) gitcmd.Git {
	return r.Git(append(env, "GIT_NO_LAZY_FETCH=0")...)
}

// HEAD returns where the real HEAD is; zero if there is no repository, or that can't be told.
func (r Repo) HEAD() gitstate.HEAD {
	if r.Top == "" {
		return gitstate.HEAD{}
	}
	common, worktree := gitdir.CommonOf(r.Dir)
	head, _ := gitdir.Open(gitdir.NewDisk(), common).HEAD(worktree)
	return head
}

// Index reads the repository's real index. A missing file gives an empty index.
func (r Repo) Index() (index.Index, error) {
	if !fsx.Probe(r.Dir + "/index").Exists() {
		return index.Index{}, nil
	}
	data, err := fsx.ReadFile(fsx.Disk, r.Dir+"/index")
	if err != nil {
		return index.Index{}, err
	}
	return r.ParseIndex(data)
}

// ParseIndex parses an index file. If the index is split, the shared half is read from the repository.
func (r Repo) ParseIndex(data []byte) (index.Index, error) {
	return index.Parse(data, func(name string) ([]byte, error) { return fsx.ReadFile(fsx.Disk, r.Dir+"/"+name) })
}

// Value returns the object that a ref is at, given the ref's full name; "" if there is no such ref.
func (r Repo) Value(ref string) string {
	state, _ := gitdir.Open(gitdir.NewDisk(), r.Common).Read(ref) // a ref that can't be read is at nothing
	return state.Value(state.Resolve(ref))
}
