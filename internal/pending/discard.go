//go:build linux

package pending

import (
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// DiscardOptions adjust a Discard. workspace.DiscardOptions explains the fields.
type DiscardOptions struct {
	Paths  []string
	DryRun bool
	Purge  bool
}

// Discarded is what a Discard did.
type Discarded struct {
	Workspace string
	Existed   bool
	Undoable  bool
	Pending   int
	Purged    int
}

// Discard drops pending changes. Dropping all of them reads none.
func Discard(ctx context.Context, w project.Workspace, o DiscardOptions) (done Discarded, _ error) {
	done.Workspace = w.Name
	if o.Purge && len(o.Paths) > 0 {
		return done, fault.New(fault.Usage, "--purge takes no paths: earlier steps still hold those files").
			Next("discard them without it, or purge the whole workspace")
	}
	if !w.Project.Store.Known() {
		_, err := without(w, nil, o.Paths)
		return done, err
	}
	use := session.AtRest
	if o.Purge {
		use = session.Abandoning
	}
	err := use(ctx, w, func(h *store.Head) error {
		e, err := done.plan(ctx, w, h, o)
		if err != nil || o.DryRun {
			return err
		}
		if h != nil || len(e.Purged) > 0 {
			err = w.Project.Store.Record(ctx, e)
		}
		if err != nil || e.Rest != nil || w.Live().InUse() {
			return err
		}
		if w.Live().Trash() != nil && o.Purge { // even a rename may need space
			return w.Live().Delete()
		}
		return nil
	})
	if err == nil && o.Purge && !o.DryRun {
		err = sweep(ctx, w.Project)
	}
	return done, err
}

// plan fills in done, and returns the event that makes it so.
func (done *Discarded) plan(ctx context.Context, w project.Workspace, h *store.Head, o DiscardOptions) (store.Discarded, error) {
	e := store.Discarded{Workspace: w.Name}
	if len(o.Paths) > 0 {
		var err error
		e.Rest, err = done.dropPaths(ctx, w, h, o)
		if err != nil {
			return e, err
		}
	}
	done.Existed = h != nil
	done.Undoable = len(h.Layers()) > 0 && !o.Purge
	if done.Undoable {
		e.Was = h
	}
	if !o.Purge {
		return e, nil
	}
	ops, err := w.Project.Store.Operations(ctx)
	e.Purged = holding(ops, w.Name, h)
	done.Purged = len(e.Purged)
	return e, err
}

// holding returns the rewinds and discards that keep earlier states of a workspace.
// If it is closed, they are those of the last one with that name.
// An apply is not among them: its undo data is the user's own files.
func holding(ops []store.Operation, name string, h *store.Head) []store.Operation {
	ops = slices.DeleteFunc(ops, func(op store.Operation) bool { return op.Workspace != name || op.Was == nil })
	if len(ops) == 0 {
		return nil
	}
	last := cmp.Or(h, ops[len(ops)-1].Was)
	return slices.DeleteFunc(ops, func(op store.Operation) bool { return op.Kind == store.Apply || op.Was.Since != last.Since })
}

// dropPaths returns the head that is left without the paths, and counts what is pending in it.
func (done *Discarded) dropPaths(
	ctx context.Context, w project.Workspace, h *store.Head, o DiscardOptions,
) (*store.Head, error) {
	entries, err := w.Project.Store.Layers.Fold(h.Layers())
	if err != nil {
		return nil, err
	}
	entries, err = asShown(ctx, w, h, entries, o.Paths)
	if err != nil {
		return nil, err
	}
	rest, err := without(w, entries, o.Paths)
	if err != nil {
		return nil, err
	}
	done.Pending = count(rest)
	if o.DryRun {
		return nil, nil
	}
	times := ageing{project: w.Project, stack: h.Layers(), entries: entries}
	if err := times.agePending(ctx, rest, nil); err != nil {
		return nil, err
	}
	return remainder(w, h, rest)
}

// without returns entries, less the given paths.
func without(w project.Workspace, entries []overlay.Entry, paths []string) ([]overlay.Entry, error) {
	f, err := newFilter(w, paths, entries)
	if err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	dropped := f.selection()
	if err := dropped.widen(); err != nil {
		return nil, err
	}
	return dropped.others(), nil
}
