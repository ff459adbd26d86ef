package gitrepo

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/overlay"
)

// A named repository is one that GIT_DIR and GIT_WORK_TREE specify, with no .git to find it by. Most of ws ignores
// those variables, because git also sets them for its hooks. Where they are to count, Named repeats them as
// gitcmd.NamedDir and gitcmd.NamedTop, and At then finds the repository in that environment.

// Named returns an environment in which At finds the repository that git would use in dir, and that repository's
// working tree. top is "" if git would use r, which was found by its .git.
func (r Repo) Named(ctx context.Context, dir string) (env []string, top string, _ error) {
	gitDir, workTree := gitcmd.Lookup(r.env, "GIT_DIR"), gitcmd.Lookup(r.env, "GIT_WORK_TREE")
	isSame := func(setting, found string) bool {
		resolved, _ := filepath.EvalSymlinks(gitdir.Absolute(dir, setting))
		return setting == "" || found != "" && resolved == found
	}
	if isSame(gitDir, r.Dir) && isSame(workTree, r.Top) {
		return r.env, "", nil
	}
	git := r.GitIn(dir, namingAmong(r.env)...)
	gitDir, err := git.Line(ctx, "rev-parse", "--absolute-git-dir")
	if err == nil {
		top, err = git.Line(ctx, "rev-parse", "--show-toplevel")
	}
	if err != nil {
		return nil, "", err
	}
	return append(slices.Clip(r.env), gitcmd.NamedDir+"="+gitDir, gitcmd.NamedTop+"="+top), top, nil
}

// namingAmong returns the settings of an environment that name a repository.
func namingAmong(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return name != "GIT_DIR" && name != "GIT_WORK_TREE" && name != "GIT_CONFIG_PARAMETERS"
	})
}

// IsNamed reports whether the repository was specified by GIT_DIR and GIT_WORK_TREE. See Named.
func (r Repo) IsNamed() bool { return r.Top != "" && gitcmd.Lookup(r.env, gitcmd.NamedTop) == r.Top }

// Findable returns, by path, the files that let git find a named repository in a sandbox without GIT_DIR. If that
// variable were set, a test suite that makes repositories of its own would use this repository instead.
func (r Repo) Findable() (map[string]overlay.Version, error) {
	config, err := fsx.ReadFile(fsx.Disk, r.Common+"/config")
	config = fmt.Appendf(nil, "%s\n[core]\n\tbare = false\n", strings.TrimSuffix(string(config), "\n"))
	files := map[string]overlay.Version{r.Common + "/config": overlay.WithData(0o644, config)}
	if r.Dir != r.Top+"/.git" {
		files[r.Top+"/.git"] = overlay.WithData(0o644, []byte("gitdir: "+r.Dir+"\n"))
	}
	return files, err
}
