package control

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Every step gets onto its head here, whether it is the end of a run, a checkpoint, or a save in a mount.

// addStep puts a sealed step on h: the part of the catch-up that the step has built on, the step's own layer, git's
// state as the step left it, and the ground. The caller keeps layers from being collected.
func addStep(
	ctx context.Context, w project.Workspace, h *store.Head, origin backend.Origin, made backend.Sealed,
) (err error) {
	h.Git = made.Git
	if made.Layer.ID == "" {
		return nil
	}
	const mostMoves = 100 // a finding stops the whole apply, however many there are
	moved := slices.Concat(h.MovedOut, text.Convert[text.Raw](origin.MovedOut()))
	slices.Sort(moved)
	moved = slices.Compact(moved)
	h.MovedOut = moved[:min(len(moved), mostMoves)]
	below, err := catchup.Adopt(w.Project.Store.Layers, h.Stack, h.CatchUp, made.Entries)
	if err != nil {
		return err
	}
	h.Stack = append(slices.Clip(below), made.Layer)
	h.Ground, err = backend.GroundAfter(ctx, w.Project.Store.Layers, h, origin, made)
	return err
}

// Advance is addStep for a workspace whose files stay in use, by a running task or a mount. It leaves h with the layers
// that show those files: a short stack, and the part of the catch-up that the step did not adopt.
func Advance(
	ctx context.Context, w project.Workspace, h *store.Head, origin backend.Origin, made backend.Sealed,
) error {
	layers := w.Project.Store.Layers
	if len(h.Stack) == 0 && made.Layer.ID != "" {
		h.Base = BaseOf(w.Project.Repo().HEAD())
	}
	err := addStep(ctx, w, h, origin, made)
	if err != nil || made.Layer.ID == "" {
		return err
	}
	h.Stack, err = layers.Squash(h.Stack)
	if err == nil && len(h.CatchUp) > 0 {
		h.CatchUp, err = catchup.Remainder(layers, h.Stack, h.CatchUp, made.Entries)
	}
	return err
}

// IsStep reports whether sealed changes get a step in the log. Changes to nothing but times get none.
func IsStep(made backend.Sealed) bool {
	return slices.ContainsFunc(made.Entries, func(e overlay.Entry) bool { return !e.Unchanged() })
}
