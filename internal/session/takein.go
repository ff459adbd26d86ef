//go:build linux

package session

import (
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// usersChanges is what a view has yet to be given.
type usersChanges struct {
	paths []string
	// headSince is an instant from which on changes to HEAD and the index may be missing from paths.
	headSince int64
}

// takeIn is realign for the user's changes. It leaves in c those that must wait.
// The task does not go on with the user's HEAD of one moment and their index of another.
func (r *liveRun) takeIn(ctx context.Context, c *usersChanges) (err error) {
	const mostRounds = 5 // the task can't stay paused for all of a long rebase
	p := r.workspace.Project
	repo := p.Repo()
	deadline := time.Now().Add(gitstate.LongestCommit)
	for range mostRounds {
		for repo.IsCommitting() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		now := fsx.AdvanceFileClock(p.OwnDirs()...)
		paths := slices.Concat(c.paths, repo.HeadChangesSince(c.headSince))
		slices.SortFunc(paths, fsx.Compare)
		c.headSince = now
		c.paths, err = r.takeInPaths(ctx, slices.Compact(paths))
		if err != nil || repo.IsSteadySince(now) {
			break
		}
	}
	return err
}

// takeInPaths returns those that must wait.
func (r *liveRun) takeInPaths(ctx context.Context, real []string) (waiting []string, _ error) {
	scan, err := r.scanned()
	if err != nil {
		return real, err
	}
	if r.touchesGit(real) && r.gitIsBusy(scan) {
		// It has read the old index or ref, and would put that back.
		isGit := func(path string) bool { return r.touchesGit([]string{path}) }
		waiting = slices.DeleteFunc(slices.Clone(real), func(path string) bool { return !isGit(path) })
		real = slices.DeleteFunc(real, isGit)
		r.keepsGit = true
	}
	if len(real) > 0 || r.head.Run.Behind {
		err = r.realign(ctx, real)
	} else {
		r.workspace.Live().Drop(store.Behind)
	}
	if len(r.unshown) > 0 {
		real = r.unshown // writing the others again would wake the task's watchers again
	}
	if err != nil {
		return append(waiting, real...), err
	}
	return waiting, nil
}

// gitIsBusy reports whether a git of the task's holds a lock.
func (r *liveRun) gitIsBusy(scan overlay.Scan) bool { return scan.Listing.HasFile(gitstate.IsLock) }
