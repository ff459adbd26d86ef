package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/review"
)

// Moment is a workspace at some step, from Now or At.
type Moment struct{ inner pending.Moment }

// Now is the workspace as it is, with what a running task has changed.
func (w *Workspace) Now() Moment {
	return Moment{pending.Moment{Workspace: w.inner, Step: pending.Latest}}
}

// At is the workspace just after a step; 0 is before the first.
func (w *Workspace) At(step int) Moment {
	return Moment{pending.Moment{Workspace: w.inner, Step: step}}
}

// Diff returns the changes from one moment to another, both over the project as it is now.
// Where either is in conflict with that, its own version counts. The options' Step must be 0.
func (p *Project) Diff(ctx context.Context, from, to Moment, o ReviewOptions) (*review.Review, error) {
	return pending.Between(ctx, from.inner, to.inner, o.query())
}
