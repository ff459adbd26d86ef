package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
)

// Mark is what the user has made of a change, or of several that go together:
//
//	Name      what they know it by
//	Viewed    they have read it
//	Dropped   they don't want it applied
//	Without   or only not the edits at these review.Diff.Starts
//	Paths     the absolute paths that it is about, unless that is only the file Name
type Mark = pending.Mark

// Marks returns what KeepMarks was last given. They last until the workspace closes.
func (w *Workspace) Marks(ctx context.Context) (map[string]Mark, error) {
	return pending.Marks(ctx, w.inner)
}

// KeepMarks stores the marks of a review, each under the review.DigestOf its
// changes, so that it stops counting when those do.
// Apply leaves pending what they drop, unless ApplyOptions.All is set.
func (w *Workspace) KeepMarks(ctx context.Context, marks map[string]Mark) error {
	return pending.KeepMarks(ctx, w.inner, marks)
}
