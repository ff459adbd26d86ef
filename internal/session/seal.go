//go:build linux

package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/follow"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// leave makes a step of what has changed, now that the last command has ended.
func (t *task) leave(ctx context.Context, result *Result, active *snapshot.Active, witness *follow.Witness) error {
	var unmounting sync.WaitGroup
	unmounting.Go(t.box.Wait) // the kernel takes the mounts down while we seal
	var err error
	if t.workspace.Live().Has(store.Touched) {
		err = t.sealTouched(ctx, result, active, witness)
	} else {
		err = t.seal(ctx, result, active)
	}
	unmounting.Wait()
	t.lock.Close()
	if err != nil {
		return fault.New(fault.Failed, "the command ran, but its changes could not be sealed: %w", err).
			Next("they are kept, and the next ws command will try again; ws discard --purge%s drops them",
				t.workspace.Flag())
	}
	return nil
}

func (t *task) recordExit(l *store.Ledger) error {
	return l.Record(store.Exited{Workspace: t.workspace.Name, Command: t.record})
}

func (t *task) seal(ctx context.Context, result *Result, active *snapshot.Active) error {
	run := t.head.Run
	sealed, err := commit(t.workspace, run, active, false)
	if err != nil {
		return err
	}
	err = stepped(ctx, t.workspace, t.head, active, sealed, func(next *store.Head) error {
		return t.project.Store.UpdatePatiently(ctx, func(l *store.Ledger) error {
			return t.recordStep(l, sealedRun{sealed, next}, result)
		})
	})
	if err != nil {
		return err
	}
	result.Sealed = sealed.Entries
	live := t.workspace.Live()
	live.KeepCopies(run)
	if slices.ContainsFunc(run.Roots, live.HasCopy) {
		return live.DeleteRun() // one too many must not lie around
	}
	if fsx.Probe(live.Looks()).Exists() {
		return live.DeleteRun() // only a long run stores bases, and they can be large
	}
	// Removing the overlays' work directories would take a sixth of a short run's time.
	if err := live.TrashRun(); err != nil {
		return live.DeleteRun() // even a rename may need space
	}
	return nil
}

func (t *task) recordStep(l *store.Ledger, sealed sealedRun, result *Result) error {
	h := l.Head(t.workspace.Name)
	if !h.HasRun() || h.Run.ID != t.head.Run.ID {
		return errors.New("the journal lost the run's record")
	}
	// The command that started the run may have ended just before this one, and not have been recorded yet.
	if h.Run.Started.Equal(t.record.Started) || !h.Run.Ended {
		h.Run.Command = t.record // the step is named after this command
		h.Run.Ended = true
		h.Run.Quiet = h.Run.Quiet && t.command.Quiet
	} else if err := t.recordExit(l); err != nil {
		return err
	}
	if sealed.leavesNoStep(h.Run) {
		result.Step = 0
	}
	return l.Record(sealed.event(t.workspace.Name, h))
}

// sealDead seals the run of a ws that was killed. The caller holds the live lock.
func sealDead(ctx context.Context, w project.Workspace, h *store.Head) error {
	s := w.Project.Store
	torn := h.Boot.Differs(s.Boot())
	if torn && s.Layers.Verify(h.CatchUp) != nil {
		h.CatchUp = nil // it was never synced, and what the run wrote will not be applied
	}
	seal := sealDeadRun
	if h.Run.IsLive() {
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
	return w.Live().TrashRun()
}

func sealDeadRun(ctx context.Context, w project.Workspace, h *store.Head, torn bool) (changed bool, _ error) {
	active := snapshot.Open(w, h)
	sealed, err := commit(w, h.Run, active, torn)
	if err != nil {
		return false, err
	}
	return sealed.Layer.ID != "", stepped(ctx, w, h, active, sealed, func(next *store.Head) error {
		return w.Project.Store.Record(ctx, sealedRun{sealed, next}.event(w.Name, h))
	})
}

func finishDeadRun(ctx context.Context, w project.Workspace, h *store.Head, torn bool) (changed bool, _ error) {
	r := &liveRun{workspace: w, torn: torn}
	r.use(h)
	err := w.Project.Store.Pin(ctx, func() error {
		step, err := r.finish(ctx, interrupted(h.Run.Command), true)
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
	if snapshot.HasLeftovers(w.Live()) {
		kept, err := w.Live().SetAsideUppers()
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
	command.ExitCode = killedStatus
	command.Stopped = "interrupted"
	return command
}

// unsealableError is a dead run that can't be sealed.
type unsealableError struct{ error }

func (e unsealableError) Unwrap() error { return e.error }

// sealedRun is the changes of a run, as a layer that no record names yet.
type sealedRun struct {
	snapshot.Sealed
	added *store.Head // the workspace with it
}

func commit(w project.Workspace, run *store.Run, active *snapshot.Active, torn bool) (snapshot.Sealed, error) {
	if err := wayOf(run).runtime.Mend(w.Live().Control()); err != nil {
		return snapshot.Sealed{}, err
	}
	return active.Commit(torn)
}

// stepped calls record with the head that a sealed run leads to, while none of its layers can be collected.
func stepped(
	ctx context.Context, w project.Workspace, h *store.Head, active *snapshot.Active, made snapshot.Sealed,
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
	return w.Project.Store.Pin(ctx, add)
}

func (s sealedRun) leavesNoStep(run *store.Run) bool { return run.Quiet && s.Layer.ID == "" }

// event returns the one that ends the run in h.
func (s sealedRun) event(workspace string, h *store.Head) store.Event {
	next := h.With(s.added.Stack)
	next.Ground = s.added.Ground.Lasting()
	next.CatchUp = h.CatchUp // the next run may need no other
	next.Git = s.Git
	next.MovedOut = s.added.MovedOut
	if s.leavesNoStep(h.Run) {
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
