package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// sealDead seals the run of a ws that was killed. The caller holds the live lock.
func sealDead(ctx context.Context, w project.Workspace, h *store.Head) error {
	s := w.Project.Store
	torn := h.Boot.Differs(s.Boot())
	if torn && s.Layers.Verify(h.CatchUp) != nil {
		h.CatchUp = nil // it was never synced, and what the run wrote will not be applied
	}
	seal := sealDeadRun
	if h.Run.HasListing() {
		seal = finishDeadRun
	}
	if torn && hasTornManifest(s, h) {
		seal = setDeadRunAside
	}
	changed, err := seal(ctx, w, h, torn)
	if store.IsSuspended(err) || err != nil && err == ctx.Err() {
		return err
	}
	if err != nil {
		return unsealableError{fault.New(fault.Failed, "the last run in workspace %q can't be sealed: %w", w.Name, err).
			Next("remove the cause and try again, or drop the workspace with: ws discard --purge%s", w.Flag())}
	}
	if torn && changed {
		w.Project.Notify(fmt.Sprintf("the machine went down during step %d of workspace %q; "+
			"ws status names the files that may be incomplete", h.Step+1, w.Name))
	}
	return w.Folder().TrashRun()
}

func sealDeadRun(ctx context.Context, w project.Workspace, h *store.Head, torn bool) (changed bool, _ error) {
	active := backend.Open(w, h)
	sealed, err := Seal(w, h.Run, active, torn)
	if err != nil {
		return false, err
	}
	return sealed.Layer.ID != "", WithStep(ctx, w, h, active, sealed, func(next *store.Head) error {
		return w.Project.Store.Record(ctx, SealedRun{sealed, next}.Event(w.Name, h))
	})
}

func finishDeadRun(ctx context.Context, w project.Workspace, h *store.Head, torn bool) (changed bool, _ error) {
	r := &PausedRun{Workspace: w, torn: torn}
	r.SetHead(h)
	err := w.Project.Store.KeepLayers(ctx, func() error {
		step, err := r.Finish(ctx, interrupted(h.Run.Command), true)
		changed = step > 0
		return err
	})
	return changed, err
}

func hasTornManifest(s *store.Store, h *store.Head) bool {
	_, err := s.Layers.Files(h.Shown())
	return errors.Is(err, overlay.ErrDamaged)
}

// setDeadRunAside ends a run whose changes can't be told, since a power cut has taken the
// step that it started from. The steps before that are whole, and a rewind must get to them.
func setDeadRunAside(ctx context.Context, w project.Workspace, h *store.Head, _ bool) (changed bool, _ error) {
	if backend.HasLeftovers(w.Folder()) {
		kept, err := w.Folder().SetAsideUppers()
		if err != nil {
			return false, err
		}
		const notice = "the machine went down before the latest steps of workspace %q were stored; " +
			"its task's files are under %s"
		w.Project.Notify(fmt.Sprintf(notice, w.Name, kept))
	}
	h.Run.Phase = store.Drained
	return false, w.Project.Store.Update(ctx, func(l *store.Ledger) error {
		if err := l.Record(store.Set{Workspace: w.Name, Head: h}); err != nil {
			return err
		}
		return l.Record(store.Set{Workspace: w.Name, Head: h.With(h.Stack)})
	})
}

func interrupted(command store.Command) store.Command {
	command.ExitCode = KilledStatus
	command.Stopped = "interrupted"
	return command
}

// unsealableError is a dead run that can't be sealed.
type unsealableError struct{ error }

func (e unsealableError) Unwrap() error { return e.error }

// SealedRun is the changes of a run, as a layer that no record names yet.
type SealedRun struct {
	backend.Sealed
	Added *store.Head // the workspace with it
}

func Seal(w project.Workspace, run *store.Run, active *backend.Active, torn bool) (backend.Sealed, error) {
	if err := IsolationOf(run).Runtime.Mend(w.Folder().Control()); err != nil {
		return backend.Sealed{}, err
	}
	return active.Commit(torn)
}

// WithStep calls record with the head that a sealed run leads to, while none of its layers can be collected.
func WithStep(
	ctx context.Context, w project.Workspace, h *store.Head, active *backend.Active, made backend.Sealed,
	record func(next *store.Head) error,
) error {
	next := h.Going()
	add := func() error {
		if err := addStep(ctx, w, next, active, made); err != nil {
			return err
		}
		return record(next)
	}
	if made.Layer.ID == "" {
		return add() // which makes no layer
	}
	return w.Project.Store.KeepLayers(ctx, add)
}

func (s SealedRun) LeavesNoStep(run *store.Run) bool { return run.Quiet && s.Layer.ID == "" }

// Event returns the one that ends the run in h.
func (s SealedRun) Event(workspace string, h *store.Head) store.Event {
	next := h.With(s.Added.Stack)
	next.Ground = s.Added.Ground.Lasting()
	next.CatchUp = h.CatchUp // the next run may need no other
	next.Git = s.Git
	next.MovedOut = s.Added.MovedOut
	if s.LeavesNoStep(h.Run) {
		if h.Step == 0 && len(h.Stack) == 0 {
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
