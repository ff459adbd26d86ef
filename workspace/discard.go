//go:build linux

package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// DiscardOptions adjust a Discard.
type DiscardOptions struct {
	Paths  []string // drop only these
	DryRun bool
	// Purge frees the space at once, with that of the workspace's rewinds and
	// earlier discards. None of them can be undone afterwards.
	Purge bool
}

// Discarded is what a Discard did.
type Discarded struct {
	Workspace string `json:"workspace"`
	Existed   bool   `json:"existed"`
	Undoable  bool   `json:"undoable"`
	Pending   int    `json:"pending"`          // changes that are left in the workspace
	Purged    int    `json:"purged,omitempty"` // earlier operations that can no longer be undone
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
		if o.Purge {
			held, err := l.operationsHolding(w.name)
			if err != nil {
				return err
			}
			e.Settles, done.Purged = held, len(held)
		}
		if o.DryRun {
			return nil
		} else if done.Undoable {
			e.Undo = &undoData{Was: h}
		}
		if h != nil || len(e.Settles) > 0 {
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

// operationsHolding returns the rewinds and discards that keep earlier states of a
// workspace. If it is closed, they are those of the last one with that name.
// An apply is not among them: its undo data is the user's own files.
func (l *ledger) operationsHolding(name string) (records []int64, _ error) {
	ops, err := l.operations()
	ops = slices.DeleteFunc(ops, func(op operation) bool { return op.Workspace != name || op.Undo.Was == nil })
	if err != nil || len(ops) == 0 {
		return nil, err
	}
	last := cmp.Or(l.Heads[name], ops[len(ops)-1].Undo.Was)
	for _, op := range ops {
		if op.Op != opApply && op.Undo.Was.Since == last.Since {
			records = append(records, op.seq)
		}
	}
	return records, nil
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
