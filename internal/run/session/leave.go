package session

import (
	"context"
	"errors"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// leaveOthers makes the step of a command that has ended while others go on in its sandbox, or that leaves it warm.
func (t *task) leaveOthers(ctx context.Context, result *Result, recorder *follow.Recorder) error {
	s := t.project.Store
	if store.IsCheck(t.workspace.Name) {
		return s.UpdatePatiently(ctx, t.recordExit) // checks that run side by side have their changes dropped
	}
	if t.command.Warm == nil {
		follow.Flush(ctx, t.workspace, follow.Watched) // only the follower knows the bases of files that both changed
	}
	err := control.WithSettled(ctx, t.workspace, func(now control.Found) error {
		if now.Running == nil || now.Head.Run.ID != t.head.Run.ID {
			return t.conclude(ctx, result, 0) // the others have ended too, and the last has sealed all
		}
		return control.WhilePaused(ctx, t.workspace, now, recorder, func(r *control.PausedRun) error { return t.makeOwnStep(ctx, r, result) })
	})
	if err == nil {
		return nil
	}
	t.command.Warm.noteStep(t.head, nil)
	t.project.Notify("the command's changes will be in a later step: " + err.Error())
	return s.UpdatePatiently(ctx, t.recordExit)
}

func (t *task) makeOwnStep(ctx context.Context, r *control.PausedRun, result *Result) error {
	isFirstStep := r.Head.Tip == t.head.Tip && r.Head.Since == t.head.Since
	scan, err := r.Scanned()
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
	t.command.Warm.noteStep(r.Head, scan.Listing)
	if t.command.Warm != nil && control.IsOnlyCommand(t.busy) {
		// Nothing writes to an idle view until its keeper has a command for it, and Keeper.reuse waits for the clock.
		r.Latest = 0
		t.busy.Close()
	}
	return nil
}

// conclude completes the journal and the result. own is the step that the command's end made, or 0.
func (t *task) conclude(ctx context.Context, result *Result, own int) error {
	if own == 0 {
		if err := t.project.Store.UpdatePatiently(ctx, t.recordExit); err != nil {
			return err
		}
	}
	return t.sumUp(ctx, result, own)
}

// sealTouched is seal for a run that may have become live. Its record is no longer the one that the task has.
func (t *task) sealTouched(
	ctx context.Context, result *Result, active *backend.Active, recorder *follow.Recorder,
) error {
	s := t.project.Store
	return s.LockWorkspace(ctx, t.workspace.Name, func() error {
		now, err := control.Read(ctx, t.workspace)
		if err != nil {
			return err
		}
		if !now.Head.HasRun() || !now.Head.Run.HasListing() {
			return t.seal(ctx, result, active)
		}
		r := &control.PausedRun{Workspace: t.workspace, Recorder: recorder}
		r.SetHead(now.Head)
		step := 0
		err = s.KeepLayers(ctx, func() (err error) {
			step, err = r.Finish(ctx, t.record, t.command.Quiet)
			return err
		})
		if err != nil {
			return err
		}
		t.workspace.Folder().KeepCopies(now.Head.Run)
		return errors.Join(t.workspace.Folder().TrashRun(), t.sumUp(ctx, result, step))
	})
}

// stepsSinceStart returns the workspace's steps that were made after the command began.
func (t *task) stepsSinceStart(ctx context.Context) ([]store.Step, error) {
	s, err := control.Read(ctx, t.workspace)
	if err != nil {
		return nil, err
	}
	return t.project.Store.StepsAfter(ctx, s.Head, t.head.Tip, t.head.Since)
}

// sumUp gives a result the changes of all the steps that can hold the command's.
// own is the one that its end made, or 0. If that has no changes, since a checkpoint came
// first, the result names the latest step that has.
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
