package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/review"
)

// Moment is a workspace at one point in its history, for Project.Diff. Workspace.Now and Workspace.At return one.
type Moment struct{ inner pending.Moment }

// Now returns the workspace as it is, including what a running task has changed so far.
func (w *Workspace) Now() Moment {
	return Moment{pending.Moment{Workspace: w.inner, Step: pending.Latest}}
}

// At returns the workspace as it was just after a step. Step 0 is before the first, and so is the project itself.
func (w *Workspace) At(step int) Moment {
	return Moment{pending.Moment{Workspace: w.inner, Step: step}}
}

// Diff returns the changes that lead from one moment to another. Both moments are first laid over the real files as
// they are now; where a moment conflicts with a real file, the moment's own version counts. o.Step must be 0.
func (p *Project) Diff(ctx context.Context, from, to Moment, o ReviewOptions) (*review.Review, error) {
	return pending.Between(ctx, from.inner, to.inner, o.query())
}
