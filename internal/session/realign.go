//go:build linux

package session

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/catchup"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/outputs"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/view"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
)

// gitPassing says what a realign does about the user's changes to git's state.
type gitPassing int

const (
	passesGit gitPassing = iota // no git is at work in the view, and it gets the user's state as that is now
	keepsGit                    // the user's state means what it did
	holdsGit                    // the user's state has changed, and that must wait
)

// realign has the view show what applying the workspace would give now. real is the paths that the user has changed.
func (r *liveRun) realign(ctx context.Context, real []string, git gitPassing) error {
	if err := r.box.Refresh(); err != nil {
		return err
	}
	later := laterOf(r.workspace.Project, r.head.Run)
	scan, err := r.scanned()
	if err != nil {
		return err
	}
	next, showing, err := r.plan(ctx, real, later, git)
	if err == nil && showing.Meets(scan.Changed()) {
		scan, err = r.checkpointForMerge(ctx)
		if err == nil {
			next, showing, err = r.plan(ctx, real, later, git)
		}
	}
	if err != nil {
		return err
	}
	return r.show(ctx, next, showing, scan)
}

// newObjects returns where the user's git has stored objects during the run. The refs that a catch-up brings need
// those, and the follower may not have heard of them yet. A copy lacks them, and a task's git gc can hide them.
func (r *liveRun) newObjects() (dirs []string) {
	repo := r.workspace.Project.Repo()
	if repo.Top == "" {
		return nil
	}
	children, _ := fsx.List(repo.Common + "/objects") // then there are none
	for _, child := range children {
		if child.Ctime >= r.head.Run.Start {
			dirs = append(dirs, repo.Common+"/objects/"+child.Name)
		}
	}
	return dirs
}

// checkpointForMerge returns a scan in which the task has changed nothing.
func (r *liveRun) checkpointForMerge(ctx context.Context) (overlay.Scan, error) {
	command := store.OwnCommand("checkpoint")
	command.Label = "before your changes were merged in"
	if _, err := r.checkpoint(ctx, command, false); err != nil {
		return overlay.Scan{}, err
	}
	scan, err := r.scanned()
	return overlay.Scan{Listing: scan.Listing}, err
}

// laterOf tells what a run's policy hides of the files that are there now.
func laterOf(p *project.Project, run *store.Run) view.Later {
	settings := policy.Settings{
		Profile: run.Profile,
		Hide:    text.Convert[string](run.Hide),
		Show:    text.Convert[string](run.Show),
	}
	settings.Share = settings.Show // a run's record has them in one list
	return view.AsOfNow(p, policy.Policy{Settings: settings})
}

// plan catches up, and returns the head that the view will then show.
func (r *liveRun) plan(
	ctx context.Context, real []string, later view.Later, git gitPassing,
) (*store.Head, *snapshot.Showing, error) {
	w := r.workspace
	hidden := func(path string) bool { return r.active.Hides(path) || later.Hides(path) }
	next := r.head.Going()
	request := catchUpRequest(w, next, next.Run.Settings)
	if git != holdsGit { // or else the files of the user's checkout would be merged in as edits
		request.Last = next.CatchUp
		request.Git = next.Git
		request.KeepsGit = git == keepsGit
		request.Hidden = func() func(string) bool { return hidden }
		result, holds := catchup.Last(ctx, request)
		if !holds {
			var err error
			result, err = catchup.Make(ctx, request)
			if err != nil {
				return nil, nil, err
			}
		}
		next.Stack = result.Stack
		next.CatchUp = result.CatchUp
		next.Git = result.Git
	}
	if git == passesGit {
		real = slices.Concat(real, r.newObjects()) // only now: the frozen refs rest on what is there by now
	}
	for _, path := range real {
		if !r.active.Hides(path) && later.Hides(path) && !fsx.WithinAny(path, text.Convert[string](next.Run.Hidden)) {
			next.Run.Hidden = append(slices.Clip(next.Run.Hidden), text.Raw(path))
		}
	}
	update := snapshot.Update{To: next.Mounted(), Real: real, Hidden: hidden}
	showing, err := r.active.Plan(update)
	if err == nil {
		showing.Quiet = quietAmong(ctx, w.Project.Repo(), showing.Paths())
	}
	return next, showing, err
}

// mostIgnoredWakes is how many ignored files can change at once and still wake the task's watchers, as .env should.
const mostIgnoredWakes = 20

// quietAmong tells the paths that no watcher is waiting for: git's objects, and what a build or an install has made.
func quietAmong(ctx context.Context, repo gitrepo.Repo, paths []string) func(path string) bool {
	var candidates []gitrepo.Candidate
	for _, path := range paths {
		if repo.Owner(path, false) == "" {
			candidates = append(candidates, gitrepo.Candidate{Path: path})
		}
	}
	ignored := map[string]string{}
	for i, top := range repo.Ignored(ctx, candidates) {
		if top != "" {
			ignored[candidates[i].Path] = top
		}
	}
	return func(path string) bool {
		if repo.Owner(path, false) != "" {
			return repo.KindAt(path) == gitdir.Object
		}
		top := ignored[path]
		isSetting := top == path && strings.HasPrefix(fsx.Base(path), ".") && len(ignored) <= mostIgnoredWakes
		return top != "" && !isSetting || outputs.LooksBuilt(path, overlay.Version{Mode: fsx.Regular})
	}
}

func (r *liveRun) show(ctx context.Context, next *store.Head, showing *snapshot.Showing, scan overlay.Scan) error {
	roots, err := r.active.Roots(r.box.Overlay)
	if err != nil {
		return err
	}
	defer roots.Close()
	listing, wrote, failure := showing.Show(roots, scan)
	r.unshown = showing.Failed
	switch {
	case failure != nil && (listing == nil || !wrote && !showing.OnlyRealFailed()):
		return failure
	case failure != nil && !showing.OnlyRealFailed():
		return errors.Join(failure, r.recordPartOfUpdate(ctx, listing))
	}
	isSame := slices.Equal(next.Mounted(), r.head.Mounted()) && len(next.Run.Hidden) == len(r.head.Run.Hidden)
	if wrote || !isSame || r.head.Run.Behind {
		recorded, err := r.going(listing)
		if err != nil {
			return err
		}
		recorded.Stack = next.Stack
		recorded.CatchUp = next.CatchUp
		recorded.Git = next.Git
		recorded.Run.Hidden = next.Run.Hidden
		recorded.Run.Behind = false
		recorded.Run.Shown = nil
		if err := r.record(ctx, store.Set{Workspace: r.workspace.Name, Head: recorded}); err != nil {
			return err
		}
	}
	r.workspace.Live().Drop(store.Behind)
	return failure
}

// recordPartOfUpdate keeps what ws has written from counting as the task's.
// The head stays, so the next try writes the rest.
func (r *liveRun) recordPartOfUpdate(ctx context.Context, listing overlay.Listing) error {
	recorded, err := r.going(listing)
	if err != nil {
		return err
	}
	return r.record(ctx, store.Set{Workspace: r.workspace.Name, Head: recorded})
}
