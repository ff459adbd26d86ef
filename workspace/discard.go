package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
)

// DiscardOptions adjust a Discard. The zero value drops every pending change, in a way that Undo can take back.
type DiscardOptions struct {
	// Paths limits the discard to these paths, written as in ReviewOptions.
	Paths []string
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
	// Purge frees the disk space at once, together with the space of the workspace's rewinds and earlier discards. None
	// of these can be undone afterwards. It can't be combined with Paths or Keep.
	Purge bool
	// Keep drops only part of a file's change. It maps the file's absolute path to the content that stays pending, such
	// as review.Diff.Keep returns.
	Keep map[string][]byte
	// Expect, if set, makes the discard fail unless a Review of everything still has this digest.
	Expect string
}

// Discarded is what a Discard did, or in a dry run would have done.
type Discarded struct {
	Workspace string `json:"workspace"`
	Existed   bool   `json:"existed"`          // there was a workspace of that name
	Undoable  bool   `json:"undoable"`         // Undo can bring the changes back
	Pending   int    `json:"pending"`          // how many changes are left in the workspace
	Purged    int    `json:"purged,omitempty"` // how many earlier operations can no longer be undone
}

// Discard drops pending changes. Dropping all of them does not read them, so it takes the same time whatever their
// size, and works even when they are damaged.
func (w *Workspace) Discard(ctx context.Context, o DiscardOptions) (Discarded, error) {
	defer mount.Await(w.inner)
	defer w.inner.Project.CollectSoon()
	done, err := pending.Discard(ctx, w.inner, pending.DiscardOptions(o))
	return Discarded(done), err
}
