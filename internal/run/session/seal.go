package session

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/store"
)

// leave makes a step of what has changed, now that the last command has ended.
func (t *task) leave(ctx context.Context, result *Result, active *backend.Active, recorder *follow.Recorder) error {
	var unmounting sync.WaitGroup
	unmounting.Go(t.box.Wait) // the kernel takes the mounts down while we seal
	var err error
	if t.workspace.Folder().Has(store.Touched) {
		err = t.sealTouched(ctx, result, active, recorder)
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

func (t *task) seal(ctx context.Context, result *Result, active *backend.Active) error {
	run := t.head.Run
	sealed, err := control.Seal(t.workspace, run, active, false)
	if err != nil {
		return err
	}
	err = control.WithStep(ctx, t.workspace, t.head, active, sealed, func(next *store.Head) error {
		return t.project.Store.UpdatePatiently(ctx, func(l *store.Ledger) error {
			return t.recordStep(l, control.SealedRun{Sealed: sealed, Added: next}, result)
		})
	})
	if err != nil {
		return err
	}
	result.Sealed = sealed.Entries
	folder := t.workspace.Folder()
	folder.KeepCopies(run)
	if slices.ContainsFunc(run.Roots, folder.HasCopy) {
		return folder.DeleteRun() // one too many must not lie around
	}
	if fsx.Probe(folder.SeenBases()).Exists() {
		return folder.DeleteRun() // only a long run stores bases, and they can be large
	}
	// Removing the overlays' work directories would take a sixth of a short run's time.
	if err := folder.TrashRun(); err != nil {
		return folder.DeleteRun() // even a rename may need space
	}
	return nil
}

func (t *task) recordStep(l *store.Ledger, sealed control.SealedRun, result *Result) error {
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
	if sealed.LeavesNoStep(h.Run) {
		result.Step = 0
	}
	return l.Record(sealed.Event(t.workspace.Name, h))
}
