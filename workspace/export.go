package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/export"
)

// Export puts the workspace on a new git branch, and returns the commit at its
// tip: the task's own commits, and one more for what it left uncommitted. The
// working tree, the index, HEAD and the workspace stay as they are.
func (w *Workspace) Export(ctx context.Context, o ExportOptions) (commit string, err error) {
	return export.Run(ctx, w.inner, export.Options(o))
}

// ExportOptions adjust an export.
type ExportOptions struct {
	Branch  string
	Message string // of the commit for what the task left uncommitted; default a list of the steps
	// These let it go on past the findings "damaged" and "dropped".
	AllowDamaged, AllowDropped bool
}
