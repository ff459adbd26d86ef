//go:build unix

package gitstate

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// A named repository is one that GIT_DIR and GIT_WORK_TREE put together, with no .git to find it by.
// Most of ws passes over those variables, which git also sets for its hooks. Where they are to
// count, Named restates them as these, and At then finds the repository in that environment.
const (
	namedDir = "WS_GIT_DIR"
	namedTop = "WS_GIT_WORK_TREE"
)

// Named returns the environment in which At finds the repository that git would use in dir, and that
// one's working tree. That is "" if it is r, which was found by looking.
func (r Repo) Named(ctx context.Context, dir string) (env []string, top string, _ error) {
	gitDir, workTree := lookup(r.env, "GIT_DIR"), lookup(r.env, "GIT_WORK_TREE")
	isSame := func(setting, found string) bool {
		resolved, _ := filepath.EvalSymlinks(absolute(dir, setting))
		return setting == "" || found != "" && resolved == found
	}
	if isSame(gitDir, r.Dir) && isSame(workTree, r.Top) {
		return r.env, "", nil
	}
	git := Git{dir, r.env}
	gitDir, err := git.Line(ctx, "rev-parse", "--absolute-git-dir")
	if err == nil {
		top, err = git.Line(ctx, "rev-parse", "--show-toplevel")
	}
	if err != nil {
		return nil, "", err
	}
	return append(slices.Clip(r.env), namedDir+"="+gitDir, namedTop+"="+top), top, nil
}

// IsNamed reports whether the repository is one from Named.
func (r Repo) IsNamed() bool { return r.Top != "" && lookup(r.env, namedTop) == r.Top }

// findable returns the files that let git find a named repository by looking. With GIT_DIR
// in its environment, a test suite that makes repositories of its own would use this one.
func (r Repo) findable() (map[string]overlay.Version, error) {
	config, err := fsx.ReadFile(fsx.Disk, r.Common+"/config")
	config = fmt.Appendf(nil, "%s\n[core]\n\tbare = false\n", strings.TrimSuffix(string(config), "\n"))
	files := map[string]overlay.Version{r.Common + "/config": overlay.WithData(0o644, config)}
	if r.Dir != r.Top+"/.git" {
		files[r.Top+"/.git"] = overlay.WithData(0o644, []byte("gitdir: "+r.Dir+"\n"))
	}
	return files, err
}
