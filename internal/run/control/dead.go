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

// sealDead seals the run of a ws that was killed, and tells the user if files may be incomplete. The caller holds the
// run lock.
func sealDead(ctx context.Context, w project.Workspace, h *store.Head) error {
	s := w.Project.Store
	torn := h.Boot.Differs(s.Boot())
	if torn && s.Layers.Verify(h.CatchUp) != nil {
		h.CatchUp = nil // the catch-up was never synced, and what the run wrote will not be applied
	}
	changed, err := sealDeadRun(ctx, w, h, torn)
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

// sealDeadRun seals a dead run by the method that fits its condition, and reports whether the run had changes. torn
// means that the machine has gone down since the run began.
func sealDeadRun(ctx context.Context, w project.Workspace, h *store.Head, torn bool) (changed bool, _ error) {
	s := w.Project.Store
	if torn && hasTornManifest(s, h) {
		return false, setDeadRunAside(ctx, w, h)
	}
	h.Run.Command = lastCommand(w, h.Run)
	if h.Run.HasListing() {
		r := &PausedRun{workspace: w, torn: torn}
		step, err := r.finish(ctx, h, interrupted(h.Run.Command), true)
		return step > 0, err
	}
	err := Seal(ctx, w, h, backend.Open(w, h), torn, func(sealed SealedRun) error {
		changed = sealed.Layer.ID != ""
		return s.Record(ctx, sealed.Event(w.Name, h))
	})
	return changed, err
}

func hasTornManifest(s *store.Store, h *store.Head) bool {
	_, err := s.Layers.Files(h.Shown())
	return errors.Is(err, overlay.ErrDamaged)
}

// setDeadRunAside ends a run whose changes can't be worked out, because a power cut has destroyed the step that the run
// started from. The earlier steps are whole, and a rewind must be able to reach them.
func setDeadRunAside(ctx context.Context, w project.Workspace, h *store.Head) error {
	if backend.HasLeftovers(w.Folder()) {
		kept, err := w.Folder().SetAsideUppers()
		if err != nil {
			return err
		}
		const notice = "the machine went down before the latest steps of workspace %q were stored; " +
			"its task's files are under %s"
		w.Project.Notify(fmt.Sprintf(notice, w.Name, kept))
	}
	h.Run.Phase = store.Drained
	return w.Project.Store.Update(ctx, func(l *store.Ledger) error {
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

// unsealableError is the error for a dead run that can't be sealed.
type unsealableError struct{ error }

// Unwrap returns the error for the user.
func (e unsealableError) Unwrap() error { return e.error }
