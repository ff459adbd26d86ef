package pending

import (
	"context"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/state/project"
)

// Merged returns all the workspace's changes, merged with the real files. It is cheaper than Review, since the changes
// are neither classified nor inspected.
func Merged(ctx context.Context, w project.Workspace) (*plan.Plan, error) {
	r, entries, err := readNow(ctx, w)
	if err != nil {
		return nil, err
	}
	return r.compare(ctx, Query{}, entries, diff.Neither)
}
