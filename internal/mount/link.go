//go:build linux

package mount

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/text"
)

// An absolute link into the project means the workspace's file to a task. Followed from the mount as it is, it would
// lead to the real file, and a save through it would change that. So the mount shows it as a link into the mount.

// shownTarget returns a link's target as a request's process is to see it. Git gets the true one, which it may commit.
func (f *filesystem) shownTarget(ctx context.Context, target string) string {
	if !filepath.IsAbs(target) {
		return target
	}
	root, path := f.tree.Root(), filepath.Clean(target)
	if !fsx.Within(path, root) {
		path = project.Resolve(path)
	}
	caller, _ := fuse.FromContext(ctx)
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", caller.Pid)) // then it is not known to be git
	if !fsx.Within(path, root) || fsx.Base(program) == "git" {
		return target
	}
	return f.point + path[len(root):]
}

// storedTarget is the reverse of shownTarget, for a link that is made in the mount.
func (f *filesystem) storedTarget(target string) string {
	if fsx.Within(target, f.point) {
		return f.tree.Root() + target[len(f.point):]
	}
	return target
}

// checkWorktreeSetting refuses a repository that names its files by an absolute path. Git in the mount would change the
// real ones.
func checkWorktreeSetting(ctx context.Context, repo gitrepo.Repo) error {
	if repo.Top == "" {
		return nil
	}
	worktree, _ := repo.Git().Line(ctx, "config", "core.worktree") // it fails if that is not set
	if !filepath.IsAbs(worktree) {
		return nil
	}
	relative, _ := filepath.Rel(repo.Dir, repo.Top) // both are absolute
	return fault.New(fault.Usage, "core.worktree is an absolute path, so git in the mount would change the real files").
		Next("make it relative: git config core.worktree %s", text.ShellWord(relative))
}
