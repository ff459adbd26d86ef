package control

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// SealedRun is the changes of a run that has ended, in a layer that no record names yet.
type SealedRun struct {
	backend.Sealed
	next         *store.Head // the workspace with the new layer
	wroteToImage bool
}

// Seal seals h's run, which has ended and has no listing. active is the run's view, and torn means that the machine has
// gone down since the run began. Seal calls record while no layer can be collected, and record must store
// SealedRun.Event in the journal.
func Seal(
	ctx context.Context, w project.Workspace, h *store.Head, active *backend.Active, torn bool,
	record func(SealedRun) error,
) error {
	if err := IsolationOf(h.Run).Runtime.Mend(w.Folder().Control()); err != nil {
		return err
	}
	made, err := active.Commit(torn)
	if err != nil {
		return err
	}
	add := func() error {
		next := h.Going()
		if err := addStep(ctx, w, next, active, made); err != nil {
			return err
		}
		return record(SealedRun{made, next, wroteToImage(w, h)})
	}
	if made.Layer.ID == "" {
		return add() // addStep then builds no layer that would need keeping
	}
	return w.Project.Store.KeepLayers(ctx, add)
}

// wroteToImage reports whether a task has written to an image of h's. Such writes are no changes, but they last only as
// long as the workspace, which must therefore stay open.
func wroteToImage(w project.Workspace, h *store.Head) bool {
	return slices.ContainsFunc(h.Images, func(digest string) bool {
		names, _ := fsx.Disk.ReadDir(w.Folder().OverImage(image.Hex(digest))) // there may be no such directory
		return len(names) > 0
	})
}

// LeavesNoStep reports whether the run ends without a step, because it is quiet and has changed nothing.
func (s SealedRun) LeavesNoStep(run *store.Run) bool { return run.Quiet && s.Layer.ID == "" }

// Event returns the journal event that ends h's run.
func (s SealedRun) Event(workspace string, h *store.Head) store.Event {
	next := h.With(s.next.Stack)
	next.Ground = s.next.Ground.Lasting()
	next.CatchUp = h.CatchUp // the next run may need no other
	next.Git = s.Git
	next.MovedOut = s.next.MovedOut
	if s.LeavesNoStep(h.Run) {
		if h.Step == 0 && len(h.Stack) == 0 && !s.wroteToImage {
			return store.Set{Workspace: workspace}
		}
		return store.Set{Workspace: workspace, Head: next}
	}
	command := h.Run.Command
	if !h.Run.Ended {
		command = interrupted(command)
	}
	return store.Stepped{Workspace: workspace, Head: next, Command: command, Layer: s.Layer, Entries: s.Entries}
}

// Finish seals h's run, which has ended and has a listing, and records the workspace as at rest. That makes a step
// named after command, unless quiet is set and nothing has changed. Finish returns the step's number, or 0. The caller
// holds the workspace lock.
func Finish(
	ctx context.Context, w project.Workspace, h *store.Head, recorder *follow.Recorder,
	command store.Command, quiet bool,
) (step int, _ error) {
	return (&PausedRun{workspace: w, recorder: recorder}).finish(ctx, h, command, quiet)
}

func (r *PausedRun) finish(ctx context.Context, h *store.Head, command store.Command, quiet bool) (step int, _ error) {
	w := r.workspace
	r.setHead(h)
	err := w.Project.Store.KeepLayers(ctx, func() (err error) {
		if h.Run.Phase != store.Drained {
			if err := IsolationOf(h.Run).Runtime.Mend(w.Folder().Control()); err != nil {
				return err
			}
			step, err = r.Checkpoint(ctx, command, !quiet)
		}
		if err == nil {
			err = r.active.Drain()
		}
		if err != nil {
			return err
		}
		last := r.Head.With(r.Head.Stack)
		last.CatchUp = r.Head.CatchUp
		last.Git = r.Head.Git
		if last.Step == 0 && len(last.Stack) == 0 && !wroteToImage(w, last) {
			last = nil
		}
		return w.Project.Store.UpdatePatiently(ctx, func(l *store.Ledger) error {
			return l.Record(store.Set{Workspace: w.Name, Head: last})
		})
	})
	return step, err
}
