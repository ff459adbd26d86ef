package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
)

// DiscardOptions adjust a Discard.
type DiscardOptions struct {
	Paths  []string // drop only these, given as in ReviewOptions
	DryRun bool
	// Purge frees the space at once, with that of the workspace's rewinds and
	// earlier discards. None of them can be undone afterwards.
	Purge bool
	// Keep has, by absolute path, the content to which edited files are cut down, as review.Diff.Keep gives it.
	Keep map[string][]byte
	// Expect is the digest that a review of everything must still have.
	Expect string
}

// Discarded is what a Discard did.
type Discarded struct {
	Workspace string `json:"workspace"`
	Existed   bool   `json:"existed"`
	Undoable  bool   `json:"undoable"`
	Pending   int    `json:"pending"`          // changes that are left in the workspace
	Purged    int    `json:"purged,omitempty"` // earlier operations that can no longer be undone
}

// Discard drops pending changes. Dropping all of them reads none, so it takes
// the same time whatever their size, and works when they are damaged.
func (w *Workspace) Discard(ctx context.Context, o DiscardOptions) (Discarded, error) {
	defer w.inner.Project.CollectSoon()
	done, err := pending.Discard(ctx, w.inner, pending.DiscardOptions(o))
	return Discarded(done), err
}
