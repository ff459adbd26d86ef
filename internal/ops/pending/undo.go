package pending

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// UndoOptions say which operation Undo takes back, and what may stop it. workspace.UndoOptions explains the fields.
type UndoOptions struct {
	Workspace                  string
	DryRun, Live               bool
	Prefer                     diff.Side
	AllowInUse, AllowUnchecked bool
}

// Undone reports what Undo took back. Its Workspace is the workspace that holds the changes again.
type Undone struct {
	Outcome
	Kind store.Kind // "" if there was nothing to undo
	Time time.Time  // when the operation that was undone took place
}

// errOvertaken means that another operation became the latest while an undo waited for its locks.
var errOvertaken = errors.New("overtaken")

// Undo takes back the project's latest apply, discard, rewind, revert or set of fixes by the gate. The changes return
// to their workspace, and the edits that the user has made since are kept.
func Undo(ctx context.Context, p *project.Project, o UndoOptions) (*Undone, error) {
	for {
		u := &undoing{project: p, options: o}
		u.done.Review = review.Of(plan.Empty(ReviewOptions(p, nil)))
		var err error
		u.op, err = u.latest(ctx)
		if err == nil && u.op.Kind != "" {
			err = u.lockAndRun(ctx)
		}
		if err != errOvertaken {
			return &u.done, err
		}
	}
}

// undoing holds the state of one try at an Undo.
type undoing struct {
	project *project.Project
	options UndoOptions
	op      store.Operation
	done    Undone
}

// latest returns the operation to undo, which is zero if there is none.
func (u *undoing) latest(ctx context.Context) (store.Operation, error) {
	ops, err := u.project.Store.Operations(ctx)
	for _, op := range slices.Backward(ops) {
		if u.options.Workspace == "" || op.Workspace == u.options.Workspace {
			return op, err
		}
	}
	return store.Operation{}, err
}

func (u *undoing) lockAndRun(ctx context.Context) error {
	s := u.project.Store
	u.done.Kind = u.op.Kind
	u.done.Time = u.op.Time
	u.done.Workspace = u.op.Workspace
	lockedRun := func() error { return s.LockRealFiles(ctx, func() error { return u.run(ctx) }) }
	if u.op.Was == nil {
		return s.KeepLayers(ctx, lockedRun) // a gate's fixes have no workspace
	}
	w := project.Workspace{Project: u.project, Name: u.op.Workspace, WhileRunning: u.options.Live}
	return control.AtRest(ctx, w, func(*store.Head) error { return lockedRun() })
}

func (u *undoing) run(ctx context.Context) error {
	s := u.project.Store
	latest, err := u.latest(ctx)
	if err != nil {
		return err
	}
	if latest.Number != u.op.Number {
		return errOvertaken
	}
	if u.op.Kind == store.Revert {
		if isDone, err := u.revertAgain(ctx); isDone || err != nil {
			return err
		}
	}
	e, err := u.restoration(ctx)
	if err != nil {
		return err
	}
	u.done.Workspace = e.Workspace
	if u.op.ChangedFiles() {
		err = u.plan(ctx)
	}
	if err != nil || u.options.DryRun {
		return err
	}
	if u.op.ChangedFiles() {
		err = u.transact(ctx, e)
	} else {
		err = s.Record(ctx, e)
	}
	// Combined with later work, the workspace is in a state that no step has.
	if err == nil && e.Head != nil && !slices.Equal(e.Head.Stack, u.op.Was.Stack) {
		step := store.Stepped{Workspace: e.Workspace, Head: e.Head, Command: store.OwnCommand("undo")}
		_ = s.Record(ctx, step) // the undo itself is done
	}
	return err
}

// restoration returns the event that restores the workspace to its state before the operation, together with any work
// done in it since. If the two can't be combined, the event restores that state under a new name.
func (u *undoing) restoration(ctx context.Context) (store.Undone, error) {
	op := u.op
	e := store.Undone{Of: op, Workspace: op.Workspace}
	if op.Was == nil {
		return e, nil
	}
	state, err := u.project.Store.Current(ctx)
	if err != nil {
		return e, err
	}
	e.Head = u.project.Store.Revived(op.Was)
	now := state.Head(op.Workspace)
	if len(now.Layers()) == 0 || slices.Equal(now.Stack, op.Became.Layers()) {
		e.Head.KeepImages(now)
		return e, nil
	}
	if both := u.combine(now); both != nil {
		e.Head = both
		return e, nil
	}
	e.Fresh = true
	for n := 1; state.Head(e.Workspace) != nil; n++ {
		e.Workspace = fmt.Sprintf("%.50s-undone-%d", op.Workspace, n)
	}
	return e, nil
}

// combine returns a head that has the operation's changes beneath the workspace's later steps. It returns nil unless
// the later steps started from the versions that the operation's changes end in.
func (u *undoing) combine(now *store.Head) *store.Head {
	was, shared := u.op.Was, u.op.Became.Layers()
	if len(now.Stack) <= len(shared) || !slices.Equal(now.Stack[:len(shared)], shared) {
		return nil
	}
	laterSteps := now.Stack[len(shared):]
	later, laterErr := u.project.Store.Layers.Fold(laterSteps)
	earlier, earlierErr := u.project.Store.Layers.Fold(was.Stack)
	// After an apply of some files, a still workspace has gone on with its own git, and may have got a new ground.
	hasStoodStill := u.op.Kind == store.Apply && len(shared) > 0 && u.op.Became.Ground.IsStill()
	returning := earlier
	if hasStoodStill {
		returning = u.withoutStayed(earlier)
	}
	if laterErr != nil || earlierErr != nil || !overlay.Stacks(returning, later) {
		return nil
	}
	stack := slices.Concat(was.Stack, laterSteps)
	if !u.options.DryRun {
		var top []overlay.Entry
		var err error
		if u.op.Kind == store.Apply {
			top, err = u.agreedBases(earlier, later)
		} else {
			top = u.touchedSources(earlier, later)
		}
		if err == nil {
			stack, err = u.project.Store.Layers.Cover(stack, overlay.Compose(u.firstBases(earlier, later), top))
		}
		if err != nil {
			return nil
		}
	}
	both := now.With(stack)
	if was.Ground.IsStill() && !hasStoodStill {
		both.Ground = was.Ground.Lasting()
	}
	both.Cow = slices.Concat(was.Cow, now.Cow)
	slices.Sort(both.Cow)
	both.Cow = slices.Compact(both.Cow)
	return both
}

// withoutStayed returns those of the workspace's earlier entries that the operation did not leave pending as they were.
func (u *undoing) withoutStayed(earlier []overlay.Entry) []overlay.Entry {
	stayed, _ := u.project.Store.Layers.Fold(u.op.Became.Layers()) // on an error, none has stayed
	return slices.DeleteFunc(slices.Clone(earlier), func(e overlay.Entry) bool {
		same := overlay.Find(stayed, e.Path)
		return same != nil && same.Before.Same(e.Before) && same.After.Same(e.After)
	})
}

// firstBases returns entries that give paths their earlier bases again. A later sync or catch-up may have made the
// operation's result the base of a path, and the operation's change would then count as no change. A path that the
// operation left pending keeps its later base.
func (u *undoing) firstBases(earlier, later []overlay.Entry) (restored []overlay.Entry) {
	returning := u.withoutStayed(earlier)
	for _, e := range later {
		if old := overlay.Find(returning, e.Path); e.Flags&overlay.Rebased != 0 && old != nil && !old.Unchanged() {
			e.Before = old.Before
			restored = append(restored, e)
		}
	}
	return restored
}

// agreedBases returns entries that keep the later steps' bases where the user had already made the apply's change. The
// apply wrote nothing there, so the undo takes nothing back, and the later steps have built on the user's own version.
func (u *undoing) agreedBases(earlier, later []overlay.Entry) (kept []overlay.Entry, _ error) {
	written, writtenErr := u.project.Store.UndoEntries(u.op)
	stayed, stayedErr := u.project.Store.Layers.Fold(u.op.Became.Layers())
	if err := errors.Join(writtenErr, stayedErr); err != nil {
		return nil, err
	}
	isChanged := func(entries []overlay.Entry, path string) bool {
		e := overlay.Find(entries, path)
		return e != nil && !e.Unchanged()
	}
	for _, e := range later {
		isAgreed := isChanged(earlier, e.Path) && !isChanged(written, e.Path) && !isChanged(stayed, e.Path)
		isOnlyParent := e.After.Mode.IsDir() && e.Unchanged()
		if isAgreed && !isOnlyParent && !e.IsGitPart() && overlay.Find(earlier, e.Path).After.Same(e.Before) {
			e.Flags |= overlay.Rebased
			kept = append(kept, e)
		}
	}
	return kept, nil
}

// touchedSources returns entries that give the present time to the sources that return to the workspace, because the
// later steps may have built outputs from the real versions.
func (u *undoing) touchedSources(earlier, later []overlay.Entry) (touched []overlay.Entry) {
	stayed, _ := u.project.Store.Layers.Fold(u.op.Became.Layers()) // on an error, more is built again
	ignored := ignoredAmong(context.Background(), u.project, earlier)
	scopes := plan.Empty(ReviewOptions(u.project, nil))
	for _, e := range earlier {
		isSource := e.After.Mode.IsRegular() && inProject(scopes, &e) && !ignored[e.Path] &&
			!outputs.LooksBuilt(e.Path, e.After)
		same := overlay.Find(stayed, e.Path)
		comesBack := !e.Unchanged() && overlay.Find(later, e.Path) == nil && (same == nil || !same.After.Same(e.After))
		if isSource && comesBack && e.Flags&overlay.Torn == 0 {
			again := overlay.Entry{Path: e.Path, Before: e.After, After: e.After}
			again.After.Mtime = time.Now().UnixNano()
			touched = append(touched, again)
		}
	}
	return touched
}

// plan works out how to put the real files back. It returns an error if a conflict or a finding stops the undo.
func (u *undoing) plan(ctx context.Context) error {
	entries, err := u.project.Store.UndoEntries(u.op)
	if err != nil {
		return fault.New(fault.Failed, "the undo data is damaged: %v", err).
			Next("the displaced files may still be in that directory")
	}
	for i := range entries {
		noteLaterWrites(&entries[i])
	}
	options := ReviewOptions(u.project, nil)
	options.Undo = true
	options.Layers = nil // an undo brings no commits to show
	options.Prefer = func(path string) diff.Side {
		if u.op.Kind == store.Gate && fsx.Base(path) == "index" {
			return diff.Mine // if the commit was then abandoned, git has dropped the fixed index itself
		}
		return u.options.Prefer
	}
	r, err := review.Make(ctx, entries, options)
	if err != nil {
		return err
	}
	r.Classify(ctx)
	r.Inspect(ctx, review.Rules{Own: true})
	u.done.Review = r
	return u.verdict()
}

// noteLaterWrites updates an undo entry whose displaced file has been written since, through another hard link.
func noteLaterWrites(e *overlay.Entry) {
	displaced := e.After
	if !displaced.Mode.IsRegular() || displaced.Source.File() == "" {
		return
	}
	st := fsx.Probe(displaced.Source.File())
	if !st.IsRegular() || st.Size == displaced.Size && st.Mtime == displaced.Mtime {
		return
	}
	now, err := overlay.Describe(displaced.Source, st)
	if err != nil || now.SameContent(displaced) {
		return
	}
	now.Mode = displaced.Mode
	e.Before = overlay.Version{Unknown: true}
	e.After = now
}

func (u *undoing) verdict() error {
	if u.options.AllowInUse {
		u.done.Allow(review.InUse)
	}
	if u.options.AllowUnchecked {
		u.done.Allow(review.Unchecked)
	}
	conflicts := u.done.Conflicts()
	if len(conflicts) > 0 {
		hint := "ws undo --prefer mine keeps your edits"
		if !slices.ContainsFunc(conflicts, onlyMine) {
			hint += "; --prefer workspace goes back to before the " + string(u.op.Kind)
		}
		return fault.New(fault.Conflict, "nothing was undone: %s with your later edits",
			text.Count(len(conflicts), "conflict")).
			Next("%s", hint)
	}
	if refused := u.done.Refusal("ws undo"); refused != nil {
		return refused
	}
	return nil
}

func (u *undoing) transact(ctx context.Context, e store.Undone) error {
	p := u.project
	overEdits := u.options.Prefer == diff.Theirs
	e.Overriding = overEdits || u.options.AllowInUse
	e.Paths = u.done.paths()
	tx, _ := u.done.Transaction(p.Store.NewTransaction())
	if u.options.AllowInUse {
		tx.HasWriter = nil
	}
	if err := Transact(ctx, p, tx, nil, e); err != nil {
		return err
	}
	refreshIndexes(ctx, p, u.done.Plan)
	if overEdits {
		p.Notify("the files that this replaced are kept for a while, under numbers, in " + tx.Dir)
	}
	return nil
}
