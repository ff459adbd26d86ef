package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
)

// Reverted is what a Revert did. Paths are named as review.Review.Name names them.
type Reverted struct {
	Workspace string      `json:"workspace"`
	Reverted  int         `json:"reverted"`  // the step that was to be taken back
	Step      int         `json:"step"`      // the new step; 0 if nothing was changed
	Paths     []string    `json:"paths"`     // the files that the new step changed
	Conflicts []Collision `json:"conflicts"` // the files that stopped the revert
	// Stale lists the outputs of builds that later steps have built again. They stay as they are.
	Stale []string `json:"stale"`
	// Uncommitted means that a later step has committed. Its commits stay as they are, so they may still hold the
	// changes that the files have lost.
	Uncommitted bool `json:"uncommitted"`
}

// Collision is a file in which later work stands in the way of a revert.
type Collision struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Revert takes back the changes of one step, and keeps those of the later steps. The result is a new step, which
// Project.Undo takes back. No real file changes: for a file that has been applied, the reverse change becomes pending.
//
// If later work collides with the step, Revert changes nothing, and returns ErrConflict together with its result. It
// returns ErrUsage for a sync, and for a step that has committed, switched or changed another ref.
func (w *Workspace) Revert(ctx context.Context, step int) (Reverted, error) {
	defer mount.Await(w.inner)
	done, err := pending.Revert(ctx, w.inner, step)
	return Reverted{
		Workspace:   done.Workspace,
		Reverted:    done.Reverted,
		Step:        done.Step,
		Paths:       append([]string{}, done.Paths...), // JSON shows an empty list, not null
		Conflicts:   convert(done.Conflicts, func(c pending.Collision) Collision { return Collision(c) }),
		Stale:       append([]string{}, done.Stale...),
		Uncommitted: done.Uncommitted,
	}, err
}
