package control

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// PassOn is follow.Follower.PassOn. It pauses the task of a running workspace, narrowly if that will do, and calls
// PausedRun.PassOn. The other arguments are as for WhilePaused.
func PassOn(
	ctx context.Context, w project.Workspace, s Settled, recorder *follow.Recorder, changes follow.Changes,
) (waiting []string, isStill bool, _ error) {
	paths := changes.Paths
	passOn := func(r *PausedRun) (err error) {
		oldGit := r.Head.Git.Layers()
		paths, err = r.PassOn(context.WithoutCancel(ctx), paths, changes.Later)
		w.Project.Store.NoteReplaced(oldGit, r.Head.Git.Layers())
		isStill = r.Head.Ground.IsStill()
		return err
	}
	err := whilePaused(ctx, w, s, recorder, changes.OnlyIfIdle, (*PausedRun).pauseNarrowly, passOn)
	if err == errHalfSaved {
		err = WhilePaused(ctx, w, s, recorder, passOn)
	}
	return paths, isStill, err
}

// PassOn updates the view with the user's changes at some paths, and at the paths that later returns. Each call of
// later must return all further changes that were made before that call. PassOn returns the paths that must wait.
//
// A commit's files must arrive together with its branch, or the task's next commit would take that commit back. And a
// file that was being saved as it was read must be read again. So until the user's changes pause, PassOn makes another
// round before the task goes on.
func (r *PausedRun) PassOn(ctx context.Context, paths []string, later func() []string) (_ []string, err error) {
	repo := r.workspace.Project.Repo()
	var fresh []string
	for began := time.Now(); time.Since(began) < follow.LongestPause; {
		if !r.Head.Ground.IsStill() {
			repo.AwaitCheckout()
		}
		paths = slices.DeleteFunc(slices.Concat(paths, fresh, later()), repo.IsLock)
		slices.SortFunc(paths, fsx.Compare)
		passed := slices.Compact(paths)
		paths, err = r.passOnPaths(ctx, slices.Clone(passed))
		awaitSaves(passed)
		fresh = later()
		mayBeMixed := slices.ContainsFunc(fresh, func(path string) bool {
			_, wasRead := slices.BinarySearchFunc(passed, path, fsx.Compare)
			wasRead = wasRead || r.workspace.Project.Store.Layers.Touches(r.Head.CaughtUp(), path) // by the catch-up
			isGitsOwn := repo.KindAt(path) == gitdir.State || path == repo.Dir+"/index.lock"
			return wasRead && !fsx.Probe(path).IsDir() || isGitsOwn
		})
		if err != nil || !mayBeMixed || len(paths) > 0 {
			break
		}
	}
	return append(paths, fresh...), err
}

// awaitSaves waits a moment for any program that is in the middle of saving one of some files.
func awaitSaves(paths []string) {
	const mostChecked, patience = 100, 50 * time.Millisecond
	began := time.Now()
	for _, path := range paths[:min(len(paths), mostChecked)] {
		for ground.IsBeingSaved(path, fsx.Probe(path)) && time.Since(began) < patience {
			time.Sleep(time.Millisecond)
		}
	}
}

// passOnPaths is one round of PassOn. It returns the paths that must wait.
func (r *PausedRun) passOnPaths(ctx context.Context, real []string) (waiting []string, _ error) {
	r.lookAt(real)
	r.lookForClones(real)
	git, err := r.judgeGit(ctx)
	if err != nil || git >= holdsGit && r.Head.Run.Phase == store.Behind {
		return real, err
	}
	if git == holdsAll || git == holdsGit && !r.Head.Ground.IsStill() {
		real, waiting = r.savesAmong(real, git)
	}
	if git >= holdsGit {
		waiting = append(waiting, r.workspace.Project.Repo().Dir+"/HEAD") // so that there is a next try
	}
	real = r.withoutFrozen(real)
	if len(real) > 0 || git == passesGit {
		err = r.updateView(ctx, real, git)
	} else {
		r.workspace.Folder().Drop(store.MayLag)
	}
	if len(r.unwritten) > 0 {
		real = r.unwritten // writing the others again would wake the task's watchers again
	}
	if err != nil {
		return append(waiting, real...), err
	}
	return waiting, nil
}

// savesAmong splits paths into those that can be passed on without git's state, and the others. The files of a checkout
// can't go ahead: beside the old HEAD they would pass for edits, and be committed.
func (r *PausedRun) savesAmong(paths []string, git gitPassing) (saves, others []string) {
	repo := r.workspace.Project.Repo()
	var users index.Index
	if git != holdsAll {
		users, _ = repo.Index() // without the index, no file counts as checked out
	}
	later := visibility.OfRun(r.workspace.Project, r.Head.Run)
	for _, path := range paths {
		st := fsx.Probe(path)
		staged := users.Lookup(strings.TrimPrefix(path, repo.Top+"/"))
		isAsStaged := len(staged) > 0 && staged[0].Describes(st, math.MaxInt64)
		isSave := git != holdsAll && st.IsRegular() && !isAsStaged && repo.Owner(path, false) == ""
		if isSave || later.Hides(path) {
			saves = append(saves, path)
		} else {
			others = append(others, path)
		}
	}
	return saves, others
}
