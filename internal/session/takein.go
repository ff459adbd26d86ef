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

// takeIn is realign for the user's changes: those at some paths, and those that later returns, which
// must be all that were made before it was called. It returns the paths that must wait.
//
// A commit's files, objects, index and branch must arrive together, or the task's next would take it back.
// So if one is made meanwhile, there is another round before the task goes on.
func (r *liveRun) takeIn(ctx context.Context, paths []string, later func() []string) (_ []string, err error) {
	const mostRounds = 5 // the task can't stay paused for all of a long rebase
	p := r.workspace.Project
	repo := p.Repo()
	deadline := time.Now().Add(gitstate.LongestCommit)
	for range mostRounds {
		for repo.IsCommitting() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		began := fsx.AdvanceFileClock(p.OwnDirs()...)
		paths = append(paths, later()...)
		slices.SortFunc(paths, fsx.Compare)
		paths, err = r.takeInPaths(ctx, slices.Compact(paths))
		if err != nil || repo.IsSteadySince(began) {
			break
		}
	}
	return paths, err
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
