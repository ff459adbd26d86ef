package control

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// LongestLabel is the most bytes of a checkpoint's label that reach the journal. A task may choose the label.
const LongestLabel = 1000

// Checkpoint durably seals what a running task has changed so far, and returns the new step's number. The number is 0
// if nothing has changed, or if no task is running.
//
// recorder is that of the task's own ws. Any other process passes nil, and Checkpoint then first flushes the follower,
// which stores the bases that only it knows.
func Checkpoint(
	ctx context.Context, w project.Workspace, label string, recorder *follow.Recorder,
) (step int, running bool, _ error) {
	step, running, err := CheckpointWithoutSync(ctx, w, label, recorder)
	if err != nil || !w.Project.Store.Known() {
		return 0, running, err
	}
	if err := w.Project.Store.Persist(ctx, w.Name); err != nil {
		return 0, running, checkpointError(err)
	}
	return step, running, nil
}

// CheckpointWithoutSync is Checkpoint that does not wait for the workspace to reach the disk.
func CheckpointWithoutSync(
	ctx context.Context, w project.Workspace, label string, recorder *follow.Recorder,
) (step int, running bool, _ error) {
	if recorder == nil {
		follow.Flush(ctx, w, follow.Watched)
	}
	if !w.Project.Store.Known() {
		return 0, false, nil
	}
	err := WithSettled(ctx, w, func(s Settled) error {
		running = s.Running != nil
		if !running {
			return nil
		}
		return WhilePaused(ctx, w, s, recorder, func(r *PausedRun) (err error) {
			step, err = r.Checkpoint(ctx, checkpointCommand(w, label), false)
			return err
		})
	})
	if err != nil {
		return 0, running, checkpointError(err)
	}
	return step, running, nil
}

// checkpointCommand returns the command that a checkpoint is named after. Without a label, a checkpoint in the middle
// of an agent's turn gets that turn's prompt, since the checkpoint holds a part of the turn's work.
func checkpointCommand(w project.Workspace, label string) store.Command {
	command := store.OwnCommand("checkpoint")
	command.Label = storedLabel(label)
	if label == "" {
		command.Label = OpenPrompt(w)
	}
	return command
}

// storedLabel returns a label with its credentials masked, and no longer than LongestLabel.
func storedLabel(label string) text.Raw {
	label = secrets.Mask(label)
	if len(label) > LongestLabel {
		label = strings.ToValidUTF8(label[:LongestLabel], "") + "…"
	}
	return text.Raw(label)
}

func checkpointError(err error) error {
	if _, explained := errors.AsType[*fault.Error](err); explained || err == ErrBusy {
		return err
	}
	return fault.New(fault.Failed, "no checkpoint was made, and the task goes on: %w", err).
		Next("remove the cause and try again; if the disk is full, ws gc may free some of it")
}

// Checkpoint seals what the task has changed since the last checkpoint. If something has changed, or if always is set,
// that makes a step, which is named after command. Checkpoint returns the step's number, or 0 if it made none.
func (r *PausedRun) Checkpoint(ctx context.Context, command store.Command, always bool) (step int, _ error) {
	scan, err := r.Scan()
	if err != nil {
		return 0, err
	}
	ended := r.box == nil
	if len(scan.Changed()) == 0 && r.Head.Run.HasListing() && !always && !ended {
		return 0, nil
	}
	made, err := r.active.Checkpoint(scan, ended, r.torn)
	if err != nil {
		return 0, err
	}
	next := r.Head.Going()
	if !ended {
		next, err = r.withListing(scan.Listing)
	}
	layer, entries := made.Layer, made.Entries
	if err == nil {
		err = r.addCheckpoint(ctx, next, made)
	}
	if err == nil && ended {
		next.Run.Phase = store.Drained
	}
	if err != nil {
		return 0, err
	}
	name := r.workspace.Name
	var event store.Event = store.Set{Workspace: name, Head: next}
	if always || IsStep(made) {
		event = store.Stepped{Workspace: name, Head: next, Command: command, Layer: layer, Entries: entries}
		step = next.Step + 1
	}
	sealed := r.active
	if err := r.record(ctx, event); err != nil {
		return 0, err
	}
	if layer.ID != "" {
		sealed.DropSeenBases()
		r.Made = append(r.Made, layer)
	}
	return step, nil
}

// addCheckpoint puts the layers of a checkpoint on h, and notes them as shown if h's view is behind.
func (r *PausedRun) addCheckpoint(ctx context.Context, h *store.Head, made backend.Sealed) error {
	err := Advance(ctx, r.workspace, h, r.active, made)
	if err != nil || h.Run.Phase != store.Behind {
		return err
	}
	h.Git = gitdir.Stored{} // such a head has no git layers of its own
	h.Run.Shown = slices.Concat(h.Run.Shown, made.Git.Layers())
	if made.Layer.ID != "" {
		h.Run.Shown = append(h.Run.Shown, made.Layer)
	}
	return nil
}
