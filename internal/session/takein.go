//go:build linux

package session

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/store"
)

// takeIn is realign for the user's changes: those at some paths, and those that later returns, which
// must be all that were made before it was called. It returns the paths that must wait.
//
// A commit's files must arrive with its branch, or the task's next commit would take it back.
// So if the user's git does anything during a round, there is another before the task goes on.
func (r *liveRun) takeIn(ctx context.Context, paths []string, later func() []string) (_ []string, err error) {
	const mostRounds = 5 // the task can't stay paused for all of a long script
	if fsx.Held(stillLock(r.workspace)) {
		return paths, nil
	}
	repo := r.workspace.Project.Repo()
	isState := func(path string) bool { return repo.KindAt(path) == gitdir.State }
	fresh := later()
	for range mostRounds {
		paths = slices.DeleteFunc(append(paths, fresh...), repo.IsLock)
		slices.SortFunc(paths, fsx.Compare)
		paths, err = r.takeInPaths(ctx, slices.Compact(paths))
		fresh = later()
		if err != nil || !slices.ContainsFunc(fresh, isState) {
			break
		}
	}
	return append(paths, fresh...), err
}

// takeInPaths returns those that must wait.
func (r *liveRun) takeInPaths(ctx context.Context, real []string) (waiting []string, _ error) {
	git, err := r.judgeGit(ctx)
	if err != nil || git == holdsGit && r.head.Run.Behind {
		return real, err
	}
	if git == holdsGit {
		real, waiting = r.savesAmong(real)
		waiting = append(waiting, r.workspace.Project.Repo().Dir+"/HEAD") // so that there is a next try
	}
	real = r.withoutFrozen(real)
	if len(real) > 0 || git == passesGit {
		err = r.realign(ctx, real, git)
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
	users, _ := repo.Index() // then no file is git's
	later := laterOf(r.workspace.Project, r.head.Run)
	for _, path := range paths {
		st := fsx.Probe(path)
		staged := users.Lookup(strings.TrimPrefix(path, repo.Top+"/"))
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
