package control

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/store"
)

// The user's changes to git's state reach a running task all at once, while it is paused. They wait for as long
// as a git runs in the sandbox, and for as long as either side has a merge or a rebase half done.
// Saves wait too while the task's git is at work, since a stash or a checkout would write over them.

// judgeGit decides what an update of the view may do about the user's changes to git's state. It first makes a
// checkpoint of the task's own changes to that state, if they can have made the workspace stand still or if the merge
// needs them.
func (r *PausedRun) judgeGit(ctx context.Context) (gitPassing, error) {
	const idleGit = time.Second // a git that writes nothing for so long is waiting for a pager, an editor or a hook
	repo := r.workspace.Project.Repo()
	isBusy, err := r.gitIsBusy()
	if err != nil || isBusy && time.Since(time.Unix(0, r.active.LastGitUse())) < idleGit {
		return holdsAll, err
	}
	if err := r.checkpointIf(ctx, func(path string) bool { return gitmerge.MayStand(repo, path) }); err != nil {
		return holdsAll, err
	}
	request := r.catchUpRequest(r.Head, "")
	request.Git = r.Head.Git
	if r.Head.Run.Phase != store.Behind {
		isDue, err := r.isGitDue(ctx, request)
		if err != nil || !isDue {
			return keepsGit, err
		}
		if repo.IsHalfWay() {
			return holdsGit, nil
		}
	}
	if isBusy {
		return holdsGit, nil
	}
	if err := r.checkpointIf(ctx, func(path string) bool { return repo.Owner(path, false) != "" }); err != nil {
		return holdsGit, err
	}
	hasOperation, err := r.Head.Git.HasOperation(request.Layers, repo.Layout)
	if err != nil || hasOperation {
		return holdsGit, err
	}
	return passesGit, nil
}

// checkpointIf makes a checkpoint if the task has changed a path that passes a test.
func (r *PausedRun) checkpointIf(ctx context.Context, test func(path string) bool) error {
	scan, err := r.Scan()
	if err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(scan.Changed())), test) {
		_, err = r.checkpointForMerge(ctx)
	}
	return err
}

// isGitDue reports whether the view needs another state of git. It does if the user's state differs in meaning from the
// frozen one, or if the workspace stands still and may follow again.
func (r *PausedRun) isGitDue(ctx context.Context, request catchup.Request) (bool, error) {
	request.Freezer.Others = request.WithClones(text.Convert[string](request.Git.Others))
	frozen, err := request.Freezer.Freeze(ctx)
	isSame := frozen.Layer == request.Git.Frozen || request.Git.IsOnlyRefreshed(request.Layers, frozen.Layer)
	if err != nil || !isSame || !r.Head.Ground.IsStill() {
		return !isSame, err
	}
	entries, _, err := gitmerge.Outline(request.Repo, request.Layers, r.Head.Stack)
	head := gitmerge.MovedHEAD(request.Repo, entries)
	isBack := head != nil && gitmerge.HEADOf(head.After) == frozen.Head
	return isBack || gitmerge.WhyStill(request.Repo, entries) == "", err
}

// gitIsBusy reports whether a git of the task's is at work. A program with a git library shows only by its locks.
func (r *PausedRun) gitIsBusy() (bool, error) {
	scan, err := r.Scan()
	repo := r.workspace.Project.Repo()
	isLock := func(path string) bool { return repo.IsLock(path) && !fsx.WithinAny(path, scan.Skipped) }
	if err != nil || scan.Listing.HasFile(isLock) {
		return true, err
	}
	return r.box.RunsGit()
}

// awaitGit keeps an operation under --live from disturbing the task's git. began is when the operation began. awaitGit
// returns ErrBusy while a git runs, and fails if that takes too long. For a while it also returns ErrBusy between two
// gits, since a script that has just stashed or switched is likely to go on.
func (r *PausedRun) awaitGit(began time.Time) error {
	const patience, courtesy = 5 * time.Second, 2 * time.Second
	isRunning, err := r.box.RunsGit()
	switch waited := time.Since(began); {
	case err != nil:
		return err
	case isRunning && waited < patience, waited < courtesy && r.active.IsBetweenGits():
		return ErrBusy
	case isRunning:
		return fault.New(fault.Running, "git is running in workspace %q, so nothing was done", r.workspace.Name).
			Next("try again once that git has finished")
	}
	return nil
}

// withoutFrozen leaves out the paths that the frozen layer covers: git's state, and under a censor its objects. Changes
// to those arrive with a new frozen layer.
func (r *PausedRun) withoutFrozen(paths []string) []string {
	p := r.workspace.Project
	repo := p.Repo()
	return slices.DeleteFunc(paths, func(path string) bool {
		dir, rel := repo.Split(path, gitdir.IsReal)
		isCovered := gitdir.KindOf(rel) == gitdir.State || r.Head.WithoutLogins && gitdir.IsVetted(rel)
		return isCovered && p.Store.Layers.Touches(r.Head.Git.Layers(), dir+"/HEAD")
	})
}
