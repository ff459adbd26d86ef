//go:build linux

package session

import (
	"context"
	"errors"

	"github.com/ws/ws/internal/follow"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// leaveOthers makes the step of a command that has ended while others go on in its sandbox, or that leaves it warm.
func (t *task) leaveOthers(ctx context.Context, result *Result, witness *follow.Witness) error {
	s := t.project.Store
	if store.IsCheck(t.workspace.Name) {
		return s.UpdatePatiently(ctx, t.recordExit) // checks that run side by side have their changes dropped
	}
	if t.command.Keeper == nil {
		follow.Hurry(ctx, t.workspace, follow.Watched) // only the follower knows the bases of files that both changed
	}
	err := settled(ctx, t.workspace, func(now standing) error {
		if now.running == nil || now.head.Run.ID != t.head.Run.ID {
			return t.conclude(ctx, result, 0) // the others have ended too, and the last has sealed all
		}
		return paused(ctx, t.workspace, now, witness, func(r *liveRun) error { return t.makeOwnStep(ctx, r, result) })
	})
	if err == nil {
		return nil
	}
	t.command.Keeper.noteStep(t.head, nil)
	t.project.Notify("the command's changes will be in a later step: " + err.Error())
	return s.UpdatePatiently(ctx, t.recordExit)
}

func (t *task) makeOwnStep(ctx context.Context, r *liveRun, result *Result) error {
	isFirstStep := r.head.Tip == t.head.Tip && r.head.Since == t.head.Since
	scan, err := r.scanned()
	if err != nil {
		return err
	}
	step, err := r.checkpoint(ctx, t.record, !t.command.Quiet)
	if err != nil {
		return err
	}
	if isFirstStep && step != 0 {
		result.Step = step
		result.Sealed, err = t.project.Store.Layers.Fold(r.made)
	} else {
		err = t.conclude(ctx, result, step)
	}
	if err != nil {
		return err
	}
	t.command.Keeper.noteStep(r.head, scan.Listing)
	if t.command.Keeper != nil && isOnlyCommand(t.busy) {
		// Nothing writes to an idle view until its keeper has a command for it, and Keeper.reuse waits for the clock.
		r.latest = 0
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
	ctx context.Context, result *Result, active *snapshot.Active, witness *follow.Witness,
) error {
	s := t.project.Store
	return s.Turn(ctx, t.workspace.Name, func() error {
		now, err := read(ctx, t.workspace)
		if err != nil {
			return err
		}
		if !now.head.HasRun() || !now.head.Run.IsLive() {
			return t.seal(ctx, result, active)
		}
		r := &liveRun{workspace: t.workspace, witness: witness}
		r.use(now.head)
		step := 0
		err = s.Pin(ctx, func() (err error) {
			step, err = r.finish(ctx, t.record, t.command.Quiet)
			return err
		})
		if err != nil {
			return err
		}
		t.workspace.Live().KeepCopies(now.head.Run)
		return errors.Join(t.workspace.Live().TrashRun(), t.sumUp(ctx, result, step))
	})
}

// stepsSinceStart returns the workspace's steps that were made after the command began.
func (t *task) stepsSinceStart(ctx context.Context) ([]store.Step, error) {
	s, err := read(ctx, t.workspace)
	if err != nil {
		return nil, err
	}
	return t.project.Store.StepsAfter(ctx, s.head, t.head.Tip, t.head.Since)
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
