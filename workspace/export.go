package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/export"
	"github.com/ws/ws/internal/ops/mount"
)

// Export puts the workspace on a git branch: the task's own commits, and one more for what it left uncommitted. The
// user's files, index and HEAD stay as they are. It can be repeated, and each export builds on the last. If the
// workspace is on that branch, the last commit becomes its own. If the user has added commits there, it fails with
// ErrConflict.
func (w *Workspace) Export(ctx context.Context, o ExportOptions) (Exported, error) {
	defer mount.AwaitAll(w.inner.Project)
	done, err := export.Run(ctx, w.inner, export.Options(o))
	return Exported(done), err
}

// Exported says what an Export did.
type Exported struct {
	Branch    string `json:"branch"`
	Commit    string `json:"commit"`    // at the branch's tip
	Rewritten bool   `json:"rewritten"` // the workspace was rebased since the last export, so a push needs force
}

// ExportOptions adjust an Export.
type ExportOptions struct {
	// Branch is by default the one that the workspace is on, or else that of its last export.
	Branch string
	// Message is the message of the commit for what the task left uncommitted. The default lists the steps.
	Message string
	// AllowDamaged and AllowDropped let the export go on despite the findings "damaged" and "dropped".
	AllowDamaged, AllowDropped bool
}
