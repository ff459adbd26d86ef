package union

import (
	"slices"
	"time"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// An editor's save is several changes, such as a write, a chmod and a rename. So a change
// that soon follows another amends its step: the step is recorded anew, on the same parent.
const (
	amendTime   = 2 * time.Second
	mostAmended = 200 // entries; each amendment links them all again
)

// step is the latest step that a Tree has recorded, with what is needed to amend it.
type step struct {
	parent  *store.Head // nil if the workspace did not exist
	before  *layered    // the workspace's files before the step
	entries []overlay.Entry
	timed   []string // the directories whose time was set on purpose
	isEmpty bool     // the entries only change how git stores its state, as a refreshed index does

	isSynced bool        // the step is durable, so any amended step must be made durable too
	head     *store.Head // as it was last recorded
	changed  time.Time
}

// takes reports whether the entries in more can amend the step. h is the workspace's present head.
func (s *step) takes(h *store.Head, more []overlay.Entry, layers overlay.Store) bool {
	if s == nil || h == nil || time.Since(s.changed) > amendTime || len(s.entries) > mostAmended {
		return false
	}
	if h.Tip != s.head.Tip || !h.Updated.Equal(s.head.Updated) || !s.before.isStored(layers) {
		return false
	}
	// If the user's edits have been merged in since, the new entries have another base, and need a step of their own.
	return !slices.ContainsFunc(more, func(e overlay.Entry) bool {
		own := overlay.Find(s.entries, e.Path)
		if own != nil {
			return !own.After.Same(e.Before)
		}
		was, err := s.before.Version(e.Path)
		return err != nil || !was.Same(e.Before)
	})
}

// record stores an edit as a new step, or amends the latest step with it. h is the workspace's present head. The caller
// holds the workspace lock.
func (t *Tree) record(h *store.Head, edit *layerEditor) error {
	p := t.workspace.Project
	entries := edit.sorted()
	next := &step{parent: h, before: t.atRest, timed: edit.timed}
	amends := t.step.takes(h, entries, p.Store.Layers)
	if amends {
		next = &step{parent: t.step.parent, before: t.step.before, timed: slices.Concat(t.step.timed, edit.timed)}
		next.isSynced = t.step.isSynced
		entries = overlay.Compose(t.step.entries, entries)
	}
	entries = next.worthKeeping(entries)
	if len(entries) == 0 && !amends {
		return nil
	}
	event, shown, err := t.seal(next, entries)
	if err == nil && next.isSynced {
		err = p.Store.Layers.Sync(shown.stack)
	}
	if err != nil {
		return err
	}
	if next.isEmpty && !amends {
		t.atRest = shown
		t.view = shown
		return nil
	}
	err = p.Store.Update(t.ctx, func(l *store.Ledger) error {
		err := l.Record(event)
		next.head = l.Head(t.workspace.Name)
		t.stamp = p.Store.Stamp()
		return err
	})
	if err != nil {
		t.expires = time.Time{}
		return err
	}
	next.changed = time.Now()
	t.step = next
	if next.isEmpty {
		t.step = nil
	}
	t.atRest = shown
	t.view = shown
	if amends && !slices.Equal(next.before.catchUp, edit.view.catchUp) {
		t.expires = time.Time{} // the step's catch-up is older than the one that was being shown
	}
	return nil
}

func (s *step) baseVersion(path string) overlay.Version {
	v, err := s.before.Version(path)
	v.Unknown = v.Unknown || err != nil
	return v
}

// worthKeeping returns the entries without those that leave no trace, such as a temporary file that has gone again.
func (s *step) worthKeeping(entries []overlay.Entry) (kept []overlay.Entry) {
	for _, e := range slices.Backward(entries) {
		isDir := e.After.Mode.IsDir()
		leadsToKept := isDir && len(kept) > 0 && fsx.Beneath(kept[len(kept)-1].Path, e.Path)
		isTouched := e.After.Mode.Exists() && e.After.Mtime != e.Before.Mtime
		timeMatters := !isDir || slices.Contains(s.timed, e.Path)
		if !e.Unchanged() || e.IsGitPart() || leadsToKept || isTouched && timeMatters {
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	return kept
}

// seal stores a step's changed files as layers. It returns the event that records the step, and the workspace's files
// after the step.
func (t *Tree) seal(s *step, files []overlay.Entry) (store.Event, *layered, error) {
	name := t.workspace.Name
	layers := t.workspace.Project.Store.Layers
	entries, before, err := t.splitGitState(s, files)
	if err != nil {
		return nil, nil, err
	}
	s.isEmpty = len(entries) == 0
	if s.isEmpty {
		return store.Set{Workspace: name, Head: s.parent}, before, before.load(layers)
	}
	stack, err := catchup.Adopt(layers, before.stack, before.catchUp, entries)
	if err != nil {
		return nil, nil, err
	}
	stack, err = layers.Cover(stack, entries)
	if err != nil {
		return nil, nil, err
	}
	layer := stack[len(stack)-1]
	stored, err := layers.Entries(layer)
	if err != nil {
		return nil, nil, err
	}
	shown, err := viewAfter(layers, before, stack, entries)
	if err != nil {
		return nil, nil, err
	}
	shown.ground, err = t.groundAfter(shown, entries)
	if err != nil {
		return nil, nil, err
	}
	shown.recordedGround = shown.ground.Lasting()
	s.entries = asStored(files, stored, shown)
	head := t.headWith(s, shown)
	if !slices.ContainsFunc(entries, func(e overlay.Entry) bool { return !e.Unchanged() }) {
		return store.Set{Workspace: name, Head: head}, shown, nil // only times have changed
	}
	command := store.OwnCommand("mount")
	return store.Stepped{Workspace: name, Head: head, Command: command, Layer: layer, Entries: stored}, shown, nil
}

// splitGitState replaces the changed files of git's state with entries for what they mean, such as a moved ref. It
// returns the step's entries, and s.before with git's state as the step leaves it.
func (t *Tree) splitGitState(s *step, files []overlay.Entry) ([]overlay.Entry, *layered, error) {
	p := t.workspace.Project
	before := *s.before
	parted, err := backend.Part(p, slices.Concat(before.stack, before.catchUp), before.git, gitmerge.Step{
		Entries:    files,
		Found:      s.baseVersion,
		HasChanged: func(string) bool { return false },
	})
	if err == nil {
		before.git, err = before.git.With(p.Store.Layers, overlay.NewID(), parted.Storage)
	}
	return s.worthKeeping(parted.Changes), &before, err
}

// groundAfter returns the workspace's ground after a step. If the step makes the workspace stand still, the real files
// that the ground needs are copied now.
func (t *Tree) groundAfter(shown *layered, step []overlay.Entry) (ground.Ground, error) {
	p := t.workspace.Project
	if shown.ground.IsStill() || !gitmerge.BeginsStanding(step) {
		return shown.ground, nil
	}
	entries, err := p.Store.Layers.Fold(shown.stack)
	if err != nil {
		return ground.Ground{}, err
	}
	copier := ground.NewCopier(p.Store.Layers)
	defer copier.Close()
	return p.Ground(ground.Hiding{}).Record(t.ctx, gitmerge.Checkouts(p.Repo(), entries), nil, copier.Held)
}

// asStored returns a step's files with their content read from the layers, so that the step can be amended after the
// caller's temporary files have changed.
func asStored(files, stored []overlay.Entry, shown *layered) (kept []overlay.Entry) {
	for _, e := range files {
		if own := overlay.Find(stored, e.Path); own != nil && !own.IsGitPart() {
			kept = append(kept, *own)
		} else if ofGit := overlay.Find(shown.Entries, e.Path); ofGit != nil {
			e.After = ofGit.After
			kept = append(kept, e)
		}
	}
	return kept
}

// viewAfter returns the files that a task would see after a step. stack has the step on top, and entries are the
// step's. What the step has left of the earlier catch-up stays on top.
func viewAfter(layers overlay.Store, before *layered, stack overlay.Stack, entries []overlay.Entry) (*layered, error) {
	stack, err := layers.Squash(stack)
	if err != nil {
		return nil, err
	}
	shown := &layered{recorded: stack, stack: stack, git: before.git, ground: before.ground}
	shown.catchUp, err = catchup.Remainder(layers, stack, before.catchUp, entries)
	if err != nil {
		return nil, err
	}
	return shown, shown.load(layers)
}

func (t *Tree) headWith(s *step, shown *layered) *store.Head {
	p := t.workspace.Project
	head := s.parent.With(shown.stack)
	head.Git = shown.git
	head.Ground = shown.recordedGround
	head.CatchUp = s.before.catchUp // the step's bases may be in it
	if len(s.parent.Layers()) == 0 {
		head.Base = control.BaseOf(p.Repo().HEAD())
		head.Boot = p.Store.Boot()
	}
	return head
}
