//go:build linux

package mount

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
	"golang.org/x/sys/unix"
)

// To a task, an absolute link into the project leads to the workspace's file. Followed from the mount, the same link
// would lead to the real file, and a save through the link would change the real file. So the mount shows it as a link
// into the mount. A link that a task has made to any other file that the user can write is refused, since the mount has
// no copy of that file.

// shownTarget returns the target of the link at path, as the requesting process should see it. Git gets the true
// target, since git may commit the link.
func (f *filesystem) shownTarget(ctx context.Context, path, target string) (string, error) {
	root := f.tree.Root()
	leadsTo := filepath.Clean(target)
	if !filepath.IsAbs(target) {
		leadsTo = filepath.Join(f.point+strings.TrimPrefix(fsx.Parent(path), root), target)
	}
	if fsx.Within(leadsTo, f.point) {
		return target, nil
	}
	if !fsx.Within(leadsTo, root) {
		leadsTo = project.Resolve(leadsTo)
	}
	caller, _ := fuse.FromContext(ctx)
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", caller.Pid)) // on an error, the caller is not git
	users, _ := fsx.Readlink(path)                                     // on an error, the link is the task's
	switch {
	case fsx.Base(program) == "git":
	case fsx.Within(leadsTo, root):
		return f.point + leadsTo[len(root):], nil
	case users != target && canBeSavedTo(leadsTo):
		return "", syscall.EACCES
	}
	return target, nil
}

// canBeSavedTo reports whether an editor could write to a real path. An executable, such as a virtualenv's Python, does
// not count, since it is run and not edited.
func canBeSavedTo(path string) bool {
	st := fsx.Probe(path)
	if !st.Exists() {
		path = fsx.Parent(path)
	}
	isProgram := st.IsRegular() && st.Mode&0o111 != 0
	return !isProgram && (!st.Exists() || st.IsRegular() || st.IsDir()) && unix.Access(path, unix.W_OK) == nil
}

// storedTarget is the reverse of shownTarget, for a link that is made in the mount.
func (f *filesystem) storedTarget(target string) string {
	if fsx.Within(target, f.point) {
		return f.tree.Root() + target[len(f.point):]
	}
	return target
}

// checkWorktreeSetting refuses a repository whose core.worktree is an absolute path. Git in the mount would then change
// the real files.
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
