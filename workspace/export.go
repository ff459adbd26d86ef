package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/export"
)

// Export puts the workspace's changes on a new git branch, and returns the commit at the branch's tip. The branch has
// the task's own commits, and one more commit for what the task left uncommitted. The working tree, the index, HEAD and
// the workspace stay as they are.
func (w *Workspace) Export(ctx context.Context, o ExportOptions) (commit string, err error) {
	return export.Run(ctx, w.inner, export.Options(o))
}

// ExportOptions adjust an Export.
type ExportOptions struct {
	// Branch is the name of the new branch.
	Branch string
	// Message is the message of the commit for what the task left uncommitted. The default lists the steps.
	Message string
	// AllowDamaged and AllowDropped let the export go on despite the findings "damaged" and "dropped".
	AllowDamaged, AllowDropped bool
}
