//go:build linux

package workspace

import (
	"context"
	"errors"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// DiscardOptions adjust a Discard.
type DiscardOptions struct {
	Paths  []string // drop only these
	DryRun bool
	// Purge frees the space at once. It can't be undone.
	Purge bool
}

// Discarded is what a Discard did.
type Discarded struct {
	Workspace string `json:"workspace"`
	Existed   bool   `json:"existed"`
	Undoable  bool   `json:"undoable"`
	Pending   int    `json:"pending"` // changes that are left in the workspace
}

// Discard drops pending changes. Dropping all of them reads none, so it takes
// the same time whatever their size, and works when they are damaged.
func (w *Workspace) Discard(ctx context.Context, o DiscardOptions) (done Discarded, err error) {
	p := w.project
	done.Workspace = w.name
	if o.Purge && len(o.Paths) > 0 {
		return done, fault.New(fault.Usage, "--purge takes no paths: earlier steps still hold those files").Next("discard them without it, or purge the whole workspace")
	}
	if !p.known() {
		return done, p.newSelection(o.Paths).unused(w)
	}
	discard := func(l *ledger, h *head) error {
		e := event{Workspace: w.name, Closed: true}
		if len(o.Paths) > 0 {
			rest, err := w.without(h, o.Paths)
			if done.Pending = pending(rest); err == nil && !o.DryRun {
				e, err = w.remainder(h, rest)
			}
			if err != nil {
				return err
			}
		}
		done.Existed, done.Undoable = h != nil, len(h.stack()) > 0 && !o.Purge
		if o.DryRun {
			return nil
		} else if done.Undoable {
			e.Undo = &undoData{Was: h}
		}
		if h != nil {
			if err := l.record(typeDiscard, e); err != nil || !e.Closed {
				return err
			}
		}
		if l.trash(w.live()) != nil && o.Purge { // even a rename may need space
			return fsx.RemoveAll(fsx.Disk, w.live())
		}
		return nil
	}
	err = w.atRest(ctx, discard)
	if _, stuck := errors.AsType[sealError](err); stuck && o.Purge {
		err = p.update(ctx, func(l *ledger) error { return discard(l, l.Heads[w.name]) })
	}
	if err == nil && o.Purge && !o.DryRun {
		_, err = p.collect(ctx, false)
	}
	p.collectSoon()
	return done, err
}

// without returns the workspace's entries, less the given paths.
func (w *Workspace) without(h *head, paths []string) ([]overlay.Entry, error) {
	entries, err := w.project.store.Fold(h.stack())
	if err != nil {
		return nil, err
	}
	selection, dropped := w.project.newSelection(paths), make([]bool, len(entries))
	selection.mark(entries, dropped)
	if err := selection.check(w); err != nil {
		return nil, err
	}
	if err := widen(entries, dropped); err != nil {
		return nil, err
	}
	_, rest := partition(entries, dropped)
	return rest, nil
}

// widen adds to the dropped entries those that make no sense without them: the
// deletion of a directory in which a file stays, and a new directory left empty.
func widen(entries []overlay.Entry, dropped []bool) error {
	lastDropped, lastKept := "", ""
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		if !dropped[i] && fsx.Beneath(lastDropped, e.Path) {
			if e.After.Mode.Exists() && !e.After.Mode.IsDir() {
				return fault.New(fault.Usage, "the task replaced %s, which %s was in", text.Path(e.Path), text.Path(fsx.Base(lastDropped))).Next("leave out that too")
			}
			dropped[i] = !e.After.Mode.Exists() || !e.Before.Mode.Exists() && !fsx.Beneath(lastKept, e.Path)
		}
		if dropped[i] && !e.Unchanged() {
			lastDropped = e.Path
		} else if !e.Unchanged() {
			lastKept = e.Path
		}
	}
	return nil
}
