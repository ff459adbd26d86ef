package union

import (
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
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
		t.show(shown)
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
	t.show(shown)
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
	p := t.workspace.Project
	head := s.parent.With(s.before.stack)
	head.CatchUp = s.before.catchUp
	head.Git = s.before.git
	head.Ground = s.before.ground
	edit := backend.Edit{Project: p, Files: files, Found: s.baseVersion, Keep: s.worthKeeping}
	made, err := edit.Commit(head)
	if err == nil {
		err = control.Advance(t.ctx, t.workspace, head, edit, made)
	}
	if err != nil {
		return nil, nil, err
	}
	shown := *s.before
	shown.git = head.Git
	s.isEmpty = made.Layer.ID == ""
	if s.isEmpty {
		return store.Set{Workspace: name, Head: s.parent}, &shown, shown.load(p.Store.Layers)
	}
	shown.recorded, shown.stack, shown.catchUp = head.Stack, head.Stack, head.CatchUp
	shown.recordedGround, shown.ground = head.Ground.Lasting(), head.Ground
	if err := shown.load(p.Store.Layers); err != nil {
		return nil, nil, err
	}
	s.entries = asStored(files, made.Entries, &shown)
	head.Ground = shown.recordedGround
	head.CatchUp = s.before.catchUp // the step's bases may be in it
	if len(s.parent.Layers()) == 0 {
		head.Boot = p.Store.Boot()
	}
	if !control.IsStep(made) {
		return store.Set{Workspace: name, Head: head}, &shown, nil
	}
	command := store.OwnCommand("mount")
	event := store.Stepped{Workspace: name, Head: head, Command: command, Layer: made.Layer, Entries: made.Entries}
	return event, &shown, nil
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
