package pending

import (
	"context"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
)

// Merged returns all the workspace's changes, merged with the real files. It is cheaper than Review, since the changes
// are neither classified nor inspected.
func Merged(ctx context.Context, w project.Workspace) (*plan.Plan, error) {
	h, running, err := control.Current(ctx, w)
	if err != nil {
		return nil, err
	}
	entries, err := control.Entries(w, h)
	if err != nil {
		return nil, err
	}
	return reading{w, h, running}.compare(ctx, Query{}, entries, diff.Neither)
}
