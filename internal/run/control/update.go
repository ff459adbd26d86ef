package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// gitPassing says what an update of the view does about the user's changes to git's state.
type gitPassing int

const (
	passesGit gitPassing = iota // no git is at work in the view, which gets the user's present state
	keepsGit                    // the user's state has not changed in meaning, so the view keeps its own
	holdsGit                    // the user's state has changed, but the change must wait
	holdsAll                    // the task's git is at work, and the user's saves must wait too
)

// updateView makes the view show what applying the workspace would give. real lists the paths that the user has
// changed. If the update touches a path that the task has changed too, a checkpoint comes first, so that the two
// changes can be merged.
func (r *PausedRun) updateView(ctx context.Context, real []string, git gitPassing) error {
	began := fsx.FileClock()
	showing, err := r.updateOnce(ctx, real, git)
	if err != nil || !r.Head.Ground.IsStill() {
		return err
	}
	// A still workspace's view takes a real file only because the plan found that file unchanged. If the user has saved
	// the file since, a second update puts the ground's version back.
	if saved := showing.TakenSince(began); len(saved) > 0 {
		_, err = r.updateOnce(ctx, saved, git)
	}
	return err
}

// updateOnce plans one update of the view, and carries it out.
func (r *PausedRun) updateOnce(ctx context.Context, real []string, git gitPassing) (*backend.Showing, error) {
	if err := r.box.Refresh(); err != nil {
		return nil, err
	}
	later := visibility.OfRun(r.workspace.Project, r.Head.Run)
	scan, err := r.Scan()
	if err != nil {
		return nil, err
	}
	next, showing, err := r.planOneMoment(ctx, real, later, git)
	if err == nil && showing.Reaches(scan) {
		if err = r.widen(); err == nil {
			scan, err = r.Scan()
		}
	}
	if err == nil && showing.Meets(scan.Changed()) {
		scan, err = r.checkpointForMerge(ctx)
		if err == nil {
			next, showing, err = r.planOneMoment(ctx, real, later, git)
		}
	}
	if err != nil {
		return nil, err
	}
	return showing, r.show(ctx, next, showing, scan)
}

// newObjects returns the directories in which the user's git has stored objects during the run. The refs that a
// catch-up brings need those objects, and the follower may not have heard of them yet. A copy of the project lacks
// them, and a task's git gc can hide them.
func (r *PausedRun) newObjects() (dirs []string) {
	repo := r.workspace.Project.Repo()
	if repo.Top == "" || r.Head.WithoutLogins { // a censored view gets its objects with the frozen layer
		return nil
	}
	children, _ := fsx.List(repo.Common + "/objects") // a directory that can't be read counts as empty
	for _, child := range children {
		if child.Ctime >= r.Head.Run.Start {
			dirs = append(dirs, repo.Common+"/objects/"+child.Name)
		}
	}
	return dirs
}

// checkpointForMerge seals the task's changes so that the user's can be merged in. It returns a scan in which the task
// has changed nothing.
func (r *PausedRun) checkpointForMerge(ctx context.Context) (overlay.Scan, error) {
	if err := r.widen(); err != nil {
		return overlay.Scan{}, err
	}
	command := checkpointCommand(r.workspace, "")
	command.Label = cmp.Or(command.Label, "before your changes were merged in")
	if _, err := r.Checkpoint(ctx, command, false); err != nil {
		return overlay.Scan{}, err
	}
	scan, err := r.Scan()
	return overlay.Scan{Listing: scan.Listing}, err
}

// planOneMoment calls plan, and calls it again if the user's HEAD has moved meanwhile. A view that is behind gets a
// whole new ground, and files from after a checkout beside a HEAD from before it would pass for the task's edits.
func (r *PausedRun) planOneMoment(
	ctx context.Context, real []string, later visibility.Later, git gitPassing,
) (*store.Head, *backend.Showing, error) {
	const mostTries = 4 // the follower passes on what is left
	if r.Head.Run.Phase != store.Behind || git != passesGit {
		return r.plan(ctx, real, later, git)
	}
	repo := r.workspace.Project.Repo()
	for tries := 1; ; tries++ {
		repo.AwaitCheckout()
		users := repo.HEAD()
		next, showing, err := r.plan(ctx, real, later, git)
		isMixed := repo.HEAD() != users || repo.IsCheckingOut()
		if err != nil || !isMixed || next.Ground.IsStill() || tries == mostTries {
			return next, showing, err
		}
	}
}

// plan catches up with the real project. It returns the head that the view is to show, and the writes that lead there.
func (r *PausedRun) plan(
	ctx context.Context, real []string, later visibility.Later, git gitPassing,
) (*store.Head, *backend.Showing, error) {
	w := r.workspace
	hidden := func(path string) bool { return r.active.Hides(path) || later.Hides(path) }
	next := r.Head.Going()
	request := r.catchUpRequest(next, next.Run.Settings)
	if git < holdsGit { // or else the files of the user's checkout would be merged in as edits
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
		next.Ground = result.Ground
	}
	for _, path := range real {
		if !r.active.Hides(path) && later.Hides(path) && !fsx.WithinAny(path, text.Convert[string](next.Run.Hidden)) {
			next.Run.Hidden = append(slices.Clip(next.Run.Hidden), text.Raw(path))
		}
	}
	update := backend.Update{Real: real, DropsWork: r.dropsWork}
	update.Hidden = func(path string) bool { return hidden(path) || later.IsCensored(path) && !fsx.Probe(path).IsDir() }
	source := w.Project.Ground(later.Hiding(text.Convert[string](next.Run.Hidden)))
	err := r.nextGround(ctx, next, source, &update)
	if err == nil {
		err = r.addGitFiles(ctx, next, source, &update, git)
	}
	if err == nil {
		err = r.addStagedFiles(next, &update)
	}
	if err != nil {
		return nil, nil, err
	}
	_, update.To = next.Mounted().Parted()
	showing, err := r.active.Plan(update)
	if err == nil {
		showing.Quiet = quietAmong(ctx, w.Project.Repo(), showing.Paths())
	}
	return next, showing, err
}

// addStagedFiles adds to u each file that the user has staged or committed since the last update. The follower may not
// have heard of the save yet, and the old file beside the newer index would look as if the task had taken the save
// back.
func (r *PausedRun) addStagedFiles(next *store.Head, u *backend.Update) error {
	if next.Ground.IsStill() || next.Git.Frozen == r.Head.Git.Frozen {
		return nil
	}
	repo := r.workspace.Project.Repo()
	var indexes [2]overlay.Version
	for i, git := range []gitdir.Stored{r.Head.Git, next.Git} {
		files, err := git.FrozenFiles(r.workspace.Project.Store.Layers)
		if err != nil {
			return err
		}
		if e := overlay.Find(files, repo.Dir+"/index"); e != nil {
			indexes[i] = e.After
		}
	}
	if indexes[0].SameContent(indexes[1]) {
		return nil
	}
	was, _ := gitmerge.IndexOf(indexes[0]) // git can't commit with an index that can't be read
	is, _ := gitmerge.IndexOf(indexes[1])
	for _, name := range index.Differences(was, is) {
		if path := repo.Top + "/" + name; fsx.Beneath(path, r.workspace.Project.Root) {
			u.Also = append(u.Also, path)
		}
	}
	return nil
}

// addGitFiles adds to u the files of the git directory that are not git's state, above all the objects. It comes after
// the catch-up, since the frozen refs rely on the objects that are there by then.
func (r *PausedRun) addGitFiles(
	ctx context.Context, next *store.Head, source ground.Source, u *backend.Update, git gitPassing,
) (err error) {
	common := source.Repo.Common
	if next.Run.Isolation != store.Snapshotted || !fsx.Beneath(common, r.workspace.Project.Root) {
		if git == passesGit {
			u.Real = slices.Concat(u.Real, r.newObjects())
		}
		return nil
	}
	isMirrored := func(path string) bool { return fsx.Within(path, common) && !u.Hidden(path) }
	switch {
	case git == passesGit:
		next.Git, err = FitGit(ctx, source, next)
		u.Also = append(u.Also, r.newObjects()...) // a task's git gc can have covered their directories
	case slices.ContainsFunc(u.Real, isMirrored):
		err = source.UpdateMirror(ctx, false)
	default:
		return nil
	}
	u.Real = slices.DeleteFunc(slices.Clone(u.Real), isMirrored)
	return cmp.Or(err, r.box.Refresh())
}

// mostIgnoredWakes is how many ignored files can change at once and still wake the task's watchers, as .env should.
const mostIgnoredWakes = 20

// quietAmong returns a function that reports whether a path is one that none of the task's file watchers waits for: one
// of git's objects, or something that a build or an install has made.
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

// show writes a planned update into the view, and records next as the head that the view shows.
func (r *PausedRun) show(ctx context.Context, next *store.Head, showing *backend.Showing, scan overlay.Scan) error {
	roots, err := r.active.Roots(r.box.Overlay)
	if err != nil {
		return err
	}
	defer roots.Close()
	layers := r.workspace.Project.Store.Layers
	copier := ground.NewCopier(layers)
	defer copier.Close()
	if r.narrow != nil {
		r.narrow.mayResume = false
	}
	listing, wrote, failure := showing.Show(roots, scan, copier)
	r.unwritten = showing.Failed
	r.announce(showing.Noticeable())
	if len(showing.Stale) > 0 && r.Head.Run.Runtime == policy.GVisor {
		_ = r.box.Release(showing.Stale) // so that the next try succeeds; if the sandbox is gone, there is none
	}
	switch {
	case failure != nil && (listing == nil || !wrote && !showing.OnlyRealFailed()):
		return failure
	case failure != nil && !showing.OnlyRealFailed():
		return errors.Join(failure, r.recordPartOfUpdate(ctx, listing, showing.Taken))
	}
	next.Ground.Layers, err = layers.Underlay(next.Ground.Layers, showing.Taken)
	if err != nil {
		return errors.Join(err, r.recordPartOfUpdate(ctx, listing, nil))
	}
	isSame := slices.Equal(next.Mounted(), r.Head.Mounted()) && len(next.Run.Hidden) == len(r.Head.Run.Hidden)
	if wrote || !isSame || !next.Ground.Same(r.Head.Ground) || r.Head.Run.Phase == store.Behind {
		recorded, err := r.withListing(listing)
		if err != nil {
			return err
		}
		recorded.Stack = next.Stack
		recorded.CatchUp = next.CatchUp
		recorded.Git = next.Git
		recorded.Ground = next.Ground
		recorded.Run.Hidden = next.Run.Hidden
		recorded.Run.Phase = store.Listed
		recorded.Run.Shown = nil
		if err := r.record(ctx, store.Set{Workspace: r.workspace.Name, Head: recorded}); err != nil {
			return err
		}
	}
	r.active.ForgetWrites()
	r.workspace.Folder().Drop(store.MayLag)
	return failure
}

// recordPartOfUpdate records the listing of an update that failed half-way, so that what ws has written does not count
// as the task's change. The workspace's layers stay as they were, so the next try writes the rest.
func (r *PausedRun) recordPartOfUpdate(ctx context.Context, listing overlay.Listing, taken []overlay.Entry) error {
	recorded, err := r.withListing(listing)
	if err == nil && recorded.Run.Phase != store.Behind && !recorded.Ground.IsStill() {
		recorded.Ground.Layers, err = r.workspace.Project.Store.Layers.Underlay(recorded.Ground.Layers, taken)
	}
	if err != nil {
		return err
	}
	return r.record(ctx, store.Set{Workspace: r.workspace.Name, Head: recorded})
}
