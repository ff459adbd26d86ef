package session

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// sealAsLast seals the run, once this task's command has ended as the last one in the sandbox.
func (t *task) sealAsLast(
	ctx context.Context, result *Result, active *backend.Active, recorder *follow.Recorder,
) error {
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

// seal seals a run that has no listing, and clears its directory away.
func (t *task) seal(ctx context.Context, result *Result, active *backend.Active) error {
	run := t.head.Run
	var entries []overlay.Entry
	err := control.Seal(ctx, t.workspace, t.head, active, false, func(sealed control.SealedRun) error {
		entries = sealed.Entries
		return t.project.Store.UpdatePatiently(ctx, func(l *store.Ledger) error {
			return t.recordStep(l, sealed, result)
		})
	})
	if err != nil {
		return err
	}
	result.Sealed = entries
	folder := t.workspace.Folder()
	folder.KeepCopies(run)
	if slices.ContainsFunc(run.Roots, folder.HasCopy) {
		return folder.DeleteRun() // a copy of the project that was not kept must not lie around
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

// recordStep records the end of the command and of its run.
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

// leaveRunning makes the step of a command whose sandbox goes on, because other commands are running in it or because
// it is kept warm.
func (t *task) leaveRunning(ctx context.Context, result *Result, recorder *follow.Recorder) error {
	s := t.project.Store
	if store.IsCheck(t.workspace.Name) {
		return s.UpdatePatiently(ctx, t.recordExit) // checks that run side by side have their changes dropped
	}
	if t.command.Warm == nil {
		follow.Flush(ctx, t.workspace, follow.Watched) // only the follower knows the bases of files that both changed
	}
	err := control.WithSettled(ctx, t.workspace, func(now control.Settled) error {
		if now.Running == nil || now.Head.Run.ID != t.head.Run.ID {
			return t.conclude(ctx, result, 0) // the others have ended too, and the last has sealed all
		}
		return control.WhilePaused(ctx, t.workspace, now, recorder, func(r *control.PausedRun) error {
			return t.makeOwnStep(ctx, r, result)
		})
	})
	if err == nil {
		return nil
	}
	t.command.Warm.noteStep(t.head, nil, nil)
	t.project.Notify("the command's changes will be in a later step: " + err.Error())
	return s.UpdatePatiently(ctx, t.recordExit)
}

// makeOwnStep makes a checkpoint of the paused run, as the step of the command that has ended.
func (t *task) makeOwnStep(ctx context.Context, r *control.PausedRun, result *Result) error {
	isFirstStep := r.Head.Tip == t.head.Tip && r.Head.Since == t.head.Since
	scan, err := r.Scan()
	if err != nil {
		return err
	}
	step, err := r.Checkpoint(ctx, t.record, !t.command.Quiet)
	if err != nil {
		return err
	}
	if isFirstStep && step != 0 {
		result.Step = step
		result.Sealed, err = t.project.Store.Layers.Fold(r.Made)
	} else {
		err = t.conclude(ctx, result, step)
	}
	if err != nil {
		return err
	}
	t.command.Warm.noteStep(r.Head, result.Sealed, scan.Listing)
	if t.command.Warm != nil && control.IsOnlyCommand(t.busy) {
		// Nothing writes to an idle view until the next command, and WarmSandbox.reuse waits for the clock then.
		r.SkipClockWait()
		t.busy.Close()
	}
	return nil
}

// conclude records the command's end if no step has done so, and completes the result. own is the step that the
// command's end made, or 0.
func (t *task) conclude(ctx context.Context, result *Result, own int) error {
	if own == 0 {
		if err := t.project.Store.UpdatePatiently(ctx, t.recordExit); err != nil {
			return err
		}
	}
	return t.sumUp(ctx, result, own)
}

// sealTouched seals a run that some ws has paused. Such a run may have a listing, and its record may no longer be the
// one in t.head.
func (t *task) sealTouched(
	ctx context.Context, result *Result, active *backend.Active, recorder *follow.Recorder,
) error {
	return t.project.Store.LockWorkspace(ctx, t.workspace.Name, func() error {
		h, err := control.ReadHead(ctx, t.workspace)
		if err != nil {
			return err
		}
		if !h.HasRun() || !h.Run.HasListing() {
			return t.seal(ctx, result, active)
		}
		step, err := control.Finish(ctx, t.workspace, h, recorder, t.record, t.command.Quiet)
		if err != nil {
			return err
		}
		t.workspace.Folder().KeepCopies(h.Run)
		return errors.Join(t.workspace.Folder().TrashRun(), t.sumUp(ctx, result, step))
	})
}

// stepsSinceStart returns the workspace's steps that were made after the command began.
func (t *task) stepsSinceStart(ctx context.Context) ([]store.Step, error) {
	h, err := control.ReadHead(ctx, t.workspace)
	if err != nil {
		return nil, err
	}
	return t.project.Store.StepsAfter(ctx, h, t.head.Tip, t.head.Since)
}

// sumUp sets result.Sealed to the changes of all the steps that can hold the command's changes. own is the step that
// the command's end made, or 0. If that step is empty because a checkpoint came first, result.Step names the latest
// step that has changes.
func (t *task) sumUp(ctx context.Context, result *Result, own int) error {
	steps, err := t.stepsSinceStart(ctx)
	if err != nil {
		return err
	}
	result.Step = own
	var layers overlay.Stack
	for _, step := range steps {
		if step.Changed > 0 && (own == 0 || step.Head.Step <= own) {
			result.Step = step.Head.Step
			layers = append(layers, step.Layer)
		}
	}
	result.Sealed, err = t.project.Store.Layers.Fold(layers)
	return err
}
