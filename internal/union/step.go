//go:build linux

package union

import (
	"slices"
	"time"

	"github.com/ws/ws/internal/catchup"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// An editor's save is several changes, such as a write, a chmod and a rename. So a change
// that soon follows another amends its step: the step is recorded anew, on the same parent.
const (
	amendTime   = 2 * time.Second
	mostAmended = 200 // entries; each amendment links them all again
)

// step is one that a Tree is making.
type step struct {
	parent  *store.Head // nil if the workspace did not exist
	base    *layered    // the view before it
	entries []overlay.Entry
	timed   []string

	head    *store.Head // as it was last recorded
	changed time.Time
}

// takes reports whether more entries can amend the step, in a workspace that is now h.
func (s *step) takes(h *store.Head, more []overlay.Entry, layers overlay.Store) bool {
	if s == nil || h == nil || time.Since(s.changed) > amendTime || len(s.entries) > mostAmended {
		return false
	}
	if h.Tip != s.head.Tip || !h.Updated.Equal(s.head.Updated) || !s.base.isStored(layers) {
		return false
	}
	// If the user's edits have been merged in since, those are the base, and that takes a step of its own.
	return !slices.ContainsFunc(more, func(e overlay.Entry) bool {
		own := overlay.Find(s.entries, e.Path)
		if own != nil {
			return !own.After.Same(e.Before)
		}
		was, err := s.base.version(e.Path)
		return err != nil || !was.Same(e.Before)
	})
}

// record makes an edit part of the workspace, which is now h. The caller has its turn.
func (t *Tree) record(h *store.Head, edit *layerEditor) error {
	p := t.workspace.Project
	entries := edit.sorted()
	next := &step{parent: h, base: t.rest, timed: edit.timed}
	amends := t.step.takes(h, entries, p.Store.Layers)
	if amends {
		next = &step{parent: t.step.parent, base: t.step.base, timed: slices.Concat(t.step.timed, edit.timed)}
		entries = overlay.Compose(t.step.entries, entries)
	}
	start := gitstate.Start{Version: next.baseVersion}
	entries = next.worthKeeping(p.Repo().Annotate(entries, next.base.entries, start))
	if len(entries) == 0 && !amends {
		return nil
	}
	event, shown, err := t.seal(next, entries)
	if err != nil {
		return err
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
	if len(entries) == 0 {
		t.step = nil
	}
	t.rest = shown
	t.view = shown
	if amends && !slices.Equal(next.base.catchUp, edit.view.catchUp) {
		t.expires = time.Time{} // the step's catch-up is older than the one that was being shown
	}
	return nil
}

func (s *step) baseVersion(path string) overlay.Version {
	v, err := s.base.version(path)
	v.Unknown = v.Unknown || err != nil
	return v
}

// worthKeeping drops what leaves no trace, such as a temporary file that has gone again or a refreshed index.
func (s *step) worthKeeping(entries []overlay.Entry) (kept []overlay.Entry) {
	for _, e := range slices.Backward(entries) {
		isDir := e.After.Mode.IsDir()
		leadsToKept := isDir && len(kept) > 0 && fsx.Beneath(kept[len(kept)-1].Path, e.Path)
		isTouched := e.After.Mode.Exists() && e.After.Mtime != e.Before.Mtime && e.Flags&overlay.Inert == 0
		timeMatters := !isDir || slices.Contains(s.timed, e.Path)
		// Tables are inert, but an amended step's refs are read from them again.
		holdsRefs := fsx.Base(fsx.Parent(e.Path)) == "reftable" && !e.After.Same(e.Before)
		if !e.Unchanged() || holdsRefs || leadsToKept || isTouched && timeMatters {
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	return kept
}

// seal stores a step's entries as a layer. It returns the event that records it, and the view after that.
func (t *Tree) seal(s *step, entries []overlay.Entry) (store.Event, *layered, error) {
	name := t.workspace.Name
	if len(entries) == 0 {
		return store.Set{Workspace: name, Head: s.parent}, s.base, nil
	}
	layers := t.workspace.Project.Store.Layers
	stack, err := catchup.Adopt(layers, s.base.stack, s.base.catchUp, entries)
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
	s.entries = withoutMeaning(stored)
	shown, err := viewAfter(layers, s.base, stack, entries)
	if err != nil {
		return nil, nil, err
	}
	head := t.headWith(s, shown.stack)
	if !slices.ContainsFunc(entries, func(e overlay.Entry) bool { return !e.Unchanged() }) {
		return store.Set{Workspace: name, Head: head}, shown, nil // only times have changed
	}
	command := store.OwnCommand("mount")
	return store.Stepped{Workspace: name, Head: head, Command: command, Layer: layer, Entries: stored}, shown, nil
}

// withoutMeaning leaves out what Annotate has added, since that must be worked out anew for an amended step.
func withoutMeaning(entries []overlay.Entry) (plain []overlay.Entry) {
	for _, e := range entries {
		if e.Flags&overlay.Virtual == 0 {
			e.Flags &^= overlay.Inert
			plain = append(plain, e)
		}
	}
	return plain
}

// viewAfter returns the view of a stack that has a step on top, with the rest of the catch-up that the step began with.
func viewAfter(layers overlay.Store, base *layered, stack overlay.Stack, entries []overlay.Entry) (*layered, error) {
	stack, err := layers.Squash(stack)
	if err != nil {
		return nil, err
	}
	shown := &layered{recorded: stack, stack: stack}
	shown.catchUp, err = catchup.Remainder(layers, stack, base.catchUp, entries)
	if err != nil {
		return nil, err
	}
	shown.entries, err = layers.Fold(shown.mounted())
	shown.entries = withPassages(layers.Project, shown.entries)
	return shown, err
}

func (t *Tree) headWith(s *step, stack overlay.Stack) *store.Head {
	p := t.workspace.Project
	head := s.parent.With(stack)
	head.CatchUp = s.base.catchUp // the step's bases may be in it
	if len(s.parent.Layers()) == 0 {
		head.Base = session.BaseOf(p.Repo())
		head.Boot = p.Store.Boot()
	}
	return head
}
