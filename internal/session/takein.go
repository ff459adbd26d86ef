//go:build linux

package session

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/project"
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
	if fsx.Held(stillLock(r.workspace)) {
		return paths, r.box.Refresh() // or else a lock that the user's git has let go of could stay in sight
	}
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
		real, waiting = r.savesAmong(real)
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

// savesAmong parts the paths that can go ahead without git's state from the others. The files of
// a checkout can't: beside the old HEAD they would pass for edits, and be committed.
func (r *liveRun) savesAmong(paths []string) (saves, others []string) {
	repo := r.workspace.Project.Repo()
	index, _ := repo.Index() // then no file is git's
	later := laterOf(r.workspace.Project, r.head.Run)
	for _, path := range paths {
		st := fsx.Probe(path)
		staged := index.Lookup(strings.TrimPrefix(path, repo.Top+"/"))
		isAsStaged := len(staged) > 0 && staged[0].Describes(st, math.MaxInt64)
		isSave := st.IsRegular() && !isAsStaged && repo.Owner(path, false) == ""
		if isSave || later.Hides(path) {
			saves = append(saves, path)
		} else {
			others = append(others, path)
		}
	}
	return saves, others
}

// stillLock is held by a command that has Command.Still.
func stillLock(w project.Workspace) string { return w.Live().Path(store.OneRun.Named("still")) }

func holdStill(w project.Workspace) (*fsx.Lock, error) {
	lock, err := fsx.OpenLock(stillLock(w))
	if err != nil {
		return nil, err
	}
	if err := lock.Share(); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// gitIsBusy reports whether a git of the task's holds a lock.
func (r *liveRun) gitIsBusy(scan overlay.Scan) bool { return scan.Listing.HasFile(gitstate.IsLock) }
