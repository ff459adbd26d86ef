package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
)

// Mark records what the user decided, in an interactive review, about one change or one group of changes.
// Its fields are:
//
//	Name      the name under which the review listed the change
//	Viewed    the user has read the change
//	Dropped   the user does not want the change applied
//	Without   the user does not want only some edits, given by their positions from review.Diff.Starts
//	Paths     the absolute paths that the mark covers; if empty, it covers only the file Name
type Mark = pending.Mark

// Marks returns the marks that were last given to KeepMarks. They last until the workspace closes.
func (w *Workspace) Marks(ctx context.Context) (map[string]Mark, error) {
	return pending.Marks(ctx, w.inner)
}

// KeepMarks replaces the workspace's stored marks. The key of each mark is review.DigestOf the changes that it covers,
// so a mark stops counting once those changes are different. Apply leaves pending whatever the marks drop, unless
// ApplyOptions.All is set.
func (w *Workspace) KeepMarks(ctx context.Context, marks map[string]Mark) error {
	return pending.KeepMarks(ctx, w.inner, marks)
}
