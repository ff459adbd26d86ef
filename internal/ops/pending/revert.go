package pending

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Reverted reports what Revert did. workspace.Reverted explains the fields.
type Reverted struct {
	Workspace   string
	Reverted    int
	Step        int
	Paths       []string
	Conflicts   []Collision
	Stale       []string
	Uncommitted bool
}

// Collision is a file that stops a revert, and the reason.
type Collision struct{ Path, Reason string }

// Revert takes back one step's changes and keeps those of the later steps. It records the result as a new step, which
// Undo takes back. After a conflict the workspace is as it was.
func Revert(ctx context.Context, w project.Workspace, number int) (Reverted, error) {
	s := w.Project.Store
	r := &reverting{workspace: w, done: Reverted{Workspace: w.Name, Reverted: number}}
	if !s.Known() {
		return r.done, w.Missing()
	}
	err := control.Dropping(ctx, w, func(h *store.Head) error {
		if h == nil {
			return w.Missing()
		}
		steps, err := s.Steps(ctx, h)
		if err != nil {
			return err
		}
		if number < 1 || number > len(steps) {
			return noStepError(w, number, len(steps))
		}
		step, err := r.stepFor(ctx, h, steps[:number])
		if err != nil || step.Layer.ID == "" {
			return err
		}
		step.Command = store.OwnCommand("revert")
		step.Command.Argv = append(step.Command.Argv, text.Raw(strconv.Itoa(number)))
		if err := s.Record(ctx, store.Reverted{Stepped: step, Was: h}); err != nil {
			return err
		}
		r.done.Step = h.Step + 1
		return nil
	})
	return r.done, err
}

// reverting holds the state of one Revert.
type reverting struct {
	workspace project.Workspace
	done      Reverted

	head   *store.Head
	number int
	// own holds the step's own entries. The others are the workspace's: before the step, after it, and at present.
	own, before, then, now []overlay.Entry
}

// stepFor builds the layer that takes the last of steps out of h, and returns the event for it without a command. The
// event has no layer if none of the step's changes is left.
func (r *reverting) stepFor(ctx context.Context, h *store.Head, steps []store.Step) (e store.Stepped, _ error) {
	layers := r.workspace.Project.Store.Layers
	if err := r.load(h, steps); err != nil {
		return e, err
	}
	files, err := r.filesOfStep()
	if err != nil {
		return e, err
	}
	entries, err := r.reversed(ctx, files)
	if err == nil {
		entries, err = r.withIndexes(ctx, entries)
	}
	if err != nil || len(entries) == 0 {
		return e, err
	}
	stack, err := layers.Cover(h.Stack, entries)
	if err != nil {
		return e, err
	}
	e = store.Stepped{Workspace: r.workspace.Name, Head: h.With(stack), Layer: stack[len(stack)-1], Entries: entries}
	if h.Ending.Step == r.number {
		e.Head.Ending = store.Ending{} // the half-written files are gone
	}
	r.done.Uncommitted = r.hasHEADMoved()
	return e, nil
}

func (r *reverting) load(h *store.Head, steps []store.Step) error {
	layers := r.workspace.Project.Store.Layers
	step := steps[len(steps)-1]
	r.head = h
	r.number = len(steps)
	if step.Command.IsOwn("new") {
		return fault.New(fault.Usage, "step %d made the workspace, so it can't be reverted", r.number).
			Next("ws discard%s drops the workspace", r.workspace.Flag())
	}
	if step.Command.IsOwn("sync") {
		return r.refusal("brought in your own work")
	}
	var errs [4]error
	if step.Layer.ID != "" {
		r.own, errs[0] = layers.Entries(step.Layer)
	}
	if len(steps) > 1 {
		r.before, errs[1] = layers.Fold(steps[len(steps)-2].Head.Stack)
	}
	r.then, errs[2] = layers.Fold(step.Head.Stack)
	r.now, errs[3] = layers.Fold(h.Stack)
	return cmp.Or(errs[:]...)
}

// refusal returns the error for a step that can't be taken out by itself. did says what the step did.
func (r *reverting) refusal(did string) *fault.Error {
	return fault.New(fault.Usage, "step %d %s, so it can't be reverted by itself", r.number, did).
		Next("ws rewind%s %d goes back to before it, without the later steps", r.workspace.Flag(), r.number-1)
}

// reversed merges the reverse of the step's files with the workspace, and returns the entries of the new layer.
func (r *reverting) reversed(ctx context.Context, files []overlay.Entry) (entries []overlay.Entry, _ error) {
	files, entries = r.overHidden(files)
	for i := range files {
		files[i].Before = r.withContent(ctx, files[i].Path, files[i].Before)
	}
	isOutput := r.outputsAmong(ctx, files)
	p, stale, err := plan.Revert(ctx, plan.Reversal{
		Step:     files,
		Then:     r.then,
		Now:      r.now,
		Beneath:  func(path string) (overlay.Version, error) { return r.beneath(ctx, path) },
		IsOutput: isOutput,
	}, ReviewOptions(r.workspace.Project, nil))
	if err != nil {
		return nil, err
	}
	for _, c := range p.Changes {
		e, err := r.entryFor(ctx, c)
		if err != nil {
			return nil, err
		}
		// A source must be newer than what was built from its last version. An output keeps its earlier time.
		if !isOutput(e.Path, e.After) && e.After.Mode.Exists() {
			e.After.Mtime = time.Now().UnixNano()
		}
		entries = append(entries, e)
	}
	overlay.Sort(entries)
	r.done.Stale = stale
	return entries, r.report(p, entries)
}

// report lists the conflicts in r.done and returns their error, or else lists the files that change.
func (r *reverting) report(p *plan.Plan, entries []overlay.Entry) error {
	for _, c := range p.Conflicts() {
		r.done.Conflicts = append(r.done.Conflicts, Collision{p.Name(c.Path), c.Conflict})
	}
	if len(r.done.Conflicts) > 0 {
		return fault.New(fault.Conflict, "nothing was reverted: step %d has %s with what came after it",
			r.number, text.Count(len(r.done.Conflicts), "conflict")).
			Next("revert the later steps first, or go back to before it with: ws rewind%s %d",
				r.workspace.Flag(), r.number-1)
	}
	for i := range entries {
		if involvesFile(&entries[i]) || p.Find(entries[i].Path) == nil { // a hidden file has no change
			r.done.Paths = append(r.done.Paths, p.Name(entries[i].Path))
		}
	}
	return nil
}

// overHidden deals with the files that the step wrote where the user's were hidden from it. No merge may read the
// user's versions of those. It returns the other files, and the entries that give the hidden paths their earlier state.
func (r *reverting) overHidden(files []overlay.Entry) (others, restored []overlay.Entry) {
	for _, e := range files {
		now := overlay.Find(r.now, e.Path)
		switch {
		case e.Flags&overlay.Hidden == 0:
			others = append(others, e)
		case now == nil || now.Unchanged() || now.Flags&overlay.Hidden == 0:
		case !now.After.Same(e.After):
			others = append(others, e)
		default:
			earlier := *cmp.Or(overlay.Find(r.before, e.Path), &overlay.Entry{Path: e.Path})
			earlier.Flags |= overlay.Rebased
			restored = append(restored, earlier)
		}
	}
	return others, restored
}

// beneath returns the user's version of a path, as the workspace's tasks find it.
func (r *reverting) beneath(ctx context.Context, path string) (overlay.Version, error) {
	p := r.workspace.Project
	isWorkingFile := fsx.Beneath(path, p.Root) && p.Repo().Owner(path, true) == ""
	if read := r.head.Standing().Files(p.Store.Layers); read != nil && isWorkingFile {
		return inGround(ctx, r.workspace, r.now, read, path)
	}
	real, _, err := overlay.Real(path, overlay.Version{})
	return real, err
}

// withContent returns a base with content that can be read. A layer keeps no copy of a base that is binary or large,
// but the user's file usually still is that version.
func (r *reverting) withContent(ctx context.Context, path string, base overlay.Version) overlay.Version {
	if !base.Mode.IsRegular() || base.Source.File() != "" {
		return base
	}
	users, _, _ := overlay.Real(path, base) // a file that can't be read is not that version
	if !users.SameContent(base) && !base.Source.Kept() {
		users, _ = r.beneath(ctx, path)
	}
	if users.SameContent(base) {
		base.Source = users.Source
	}
	return base
}

// entryFor returns the entry that makes a planned change. It gives the change a conflict if the content is lost.
func (r *reverting) entryFor(ctx context.Context, c *plan.Change) (_ overlay.Entry, err error) {
	e := overlay.Entry{Path: c.Path, Before: c.Old, After: c.New}
	pending := overlay.Find(r.now, c.Path)
	if pending != nil && pending.Unchanged() {
		e.Flags = overlay.Rebased // c.Old is the user's present version
	}
	isLost := c.Conflict == "" && c.New.Size > 0 && !c.New.Source.Kept()
	switch {
	case isLost && pending != nil && pending.Before.Same(c.New):
		// The workspace ends up with no change here, so the user's later version will do.
		e.Before, err = r.beneath(ctx, c.Path)
		e.After = e.Before
		e.Flags = overlay.Rebased
	case isLost:
		c.Conflict = "the version from before the step was not kept"
	}
	// The new file is a copy, and must not pass for the file that it was copied from.
	e.After.Ino = 0
	e.After.Ctime = 0
	e.After.Twin = ""
	return e, err
}

// outputsAmong returns a test of whether a build makes one of the step's files.
func (r *reverting) outputsAmong(ctx context.Context, files []overlay.Entry) func(string, overlay.Version) bool {
	p := r.workspace.Project
	scopes := plan.Empty(ReviewOptions(p, nil))
	var candidates []gitrepo.Candidate
	for i := range files {
		if e := &files[i]; inProject(scopes, e) && involvesFile(e) {
			candidates = append(candidates, gitrepo.Candidate{Path: e.Path})
		}
	}
	ignored := map[string]string{}
	for i, top := range p.Repo().Ignored(ctx, candidates) {
		ignored[candidates[i].Path] = top
	}
	return func(path string, v overlay.Version) bool {
		isIgnored := ignored[path] != ""
		e := overlay.Find(r.then, path)
		isNew := e != nil && !e.Before.Mode.Exists()
		isInIgnoredDir := isIgnored && ignored[path] != path && v.Mode.IsRegular()
		return (isIgnored || isNew) && outputs.LooksBuilt(path, v) || isInIgnoredDir
	}
}

// revertAgain undoes a revert that other steps have followed, by reverting the revert's own step. It does nothing if
// no step has followed, or if the later steps collide with that. The revert is then undone as a rewind is.
func (u *undoing) revertAgain(ctx context.Context) (isDone bool, _ error) {
	s := u.project.Store
	state, err := s.Current(ctx)
	if err != nil {
		return false, err
	}
	h := state.Head(u.op.Workspace)
	steps, err := s.Steps(ctx, h)
	at := slices.IndexFunc(steps, func(step store.Step) bool { return step.Head.Tip == u.op.Number })
	if err != nil || at < 0 || at == len(steps)-1 {
		return false, err
	}
	h = h.With(h.Stack)
	h.Ending = cmp.Or(h.Ending, u.op.Was.Ending)
	r := &reverting{workspace: project.Workspace{Project: u.project, Name: u.op.Workspace}}
	step, err := r.stepFor(ctx, h, steps[:at+1])
	if len(r.done.Conflicts) > 0 {
		return false, nil
	}
	if err != nil || u.options.DryRun {
		return true, err
	}
	step.Workspace = u.op.Workspace
	step.Command = store.OwnCommand("undo")
	step.Head = cmp.Or(step.Head, h)
	// The step comes first: after a crash between the two records, the next undo finds nothing left to change.
	return true, s.Update(ctx, func(l *store.Ledger) error {
		if err := l.Record(step); err != nil {
			return err
		}
		next := l.Head(step.Workspace)
		return l.Record(store.Undone{Of: u.op, Workspace: step.Workspace, Head: next.With(next.Stack)})
	})
}
