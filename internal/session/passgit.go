//go:build linux

package session

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/catchup"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
)

// The user's changes to git's state reach a running task all at once, while it is paused. They wait for as long
// as a git runs in the sandbox, and for as long as either side has a merge or a rebase half done.

// judgeGit decides what a realign may do about them. If they are to pass, it first makes a checkpoint of
// the task's own changes to that state, since the merge needs all of those.
func (r *liveRun) judgeGit(ctx context.Context) (gitPassing, error) {
	request := catchUpRequest(r.workspace, r.head, "")
	request.Git = r.head.Git
	if !r.head.Run.Behind {
		hasMoved, err := hasGitMoved(ctx, request)
		if err != nil || !hasMoved {
			return keepsGit, err
		}
		if isHalfWay(request.Repo) {
			return holdsGit, nil
		}
	}
	isBusy, err := r.gitIsBusy()
	if err != nil || isBusy {
		return holdsGit, err
	}
	scan, _ := r.scanned() // gitIsBusy has it
	if slices.ContainsFunc(slices.Collect(maps.Keys(scan.Changed())), func(path string) bool {
		return request.Repo.Owner(path, false) != ""
	}) {
		_, err = r.checkpointForMerge(ctx)
	}
	if err != nil {
		return holdsGit, err
	}
	hasOperation, err := r.head.Git.HasOperation(request.Layers, request.Repo.Layout)
	if err != nil || hasOperation {
		return holdsGit, err
	}
	return passesGit, nil
}

// hasGitMoved reports whether the user's state means something else than the frozen one of a request.
func hasGitMoved(ctx context.Context, request catchup.Request) (bool, error) {
	request.Freezer.Others = request.Git.Others
	frozen, err := request.Freezer.Freeze(ctx)
	isSame := frozen.Layer == request.Git.Frozen || request.Git.IsOnlyRefreshed(request.Layers, frozen.Layer)
	return !isSame, err
}

// isHalfWay reports whether the user's git is in the middle of something.
func isHalfWay(repo gitrepo.Repo) bool {
	common, worktree := gitdir.CommonOf(repo.Dir)
	return repo.Top != "" && (repo.IsMovingHead() || gitdir.Open(gitdir.NewDisk(), common).Operation(worktree) != "")
}

// gitIsBusy reports whether a git of the task's is at work. A program with a git library shows only by its locks.
func (r *liveRun) gitIsBusy() (bool, error) {
	scan, err := r.scanned()
	if err != nil || scan.Listing.HasFile(r.workspace.Project.Repo().IsLock) {
		return true, err
	}
	return r.box.RunsGit()
}

// awaitGit is for an operation under --live, which began at some time. It returns errBusy while a git runs.
func (r *liveRun) awaitGit(began time.Time) error {
	const patience = 5 * time.Second
	isRunning, err := r.box.RunsGit()
	if err != nil || !isRunning {
		return err
	}
	if time.Since(began) < patience {
		return errBusy
	}
	return fault.New(fault.Running, "git is running in workspace %q, so nothing was done", r.workspace.Name).
		Next("try again once that git has finished")
}

// withoutFrozen leaves out the paths that the frozen layer covers. What they mean arrives with a new such layer.
func (r *liveRun) withoutFrozen(paths []string) []string {
	p := r.workspace.Project
	repo := p.Repo()
	return slices.DeleteFunc(paths, func(path string) bool {
		dir, rel := repo.Split(path, gitdir.IsReal)
		return gitdir.KindOf(rel) == gitdir.State && p.Store.Layers.Touches(r.head.Git.Layers(), dir+"/HEAD")
	})
}
