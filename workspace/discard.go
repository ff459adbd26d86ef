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

// Collected is what a GC removed.
type Collected struct {
	Expired int   `json:"expired"` // operations that can no longer be undone
	Freed   int64 `json:"freed_bytes"`
}

// GC drops old undo data and audit segments, by the configured limits, and
// deletes whatever nothing refers to. Pending work stays, and so does the latest
// undo, unless the project is no longer there.
func (p *Project) GC(ctx context.Context) (Collected, error) {
	done, err := pending.Collect(ctx, p.inner, 0)
	return Collected(done), err
}

// Copies are those of the project that the copy backend keeps, so that the next run starts sooner. GC frees them.
type Copies struct {
	Project string `json:"project"`
	Count   int    `json:"count"`
	Bytes   int64  `json:"bytes"`
}

// Copies measures them.
func (p *Project) Copies() Copies {
	count, bytes := p.inner.Store.Copies()
	return Copies{p.Root(), count, bytes}
}

// Snapshots measures those of the project. GC frees the ones that no workspace stands on.
func (p *Project) Snapshots() Copies {
	count, bytes := p.inner.Store.Snapshots()
	return Copies{p.Root(), count, bytes}
}

// Forget deletes all that is kept of a project which is no longer there: its pending
// work, undo data and audit trail. It can't be undone.
func (p *Project) Forget(ctx context.Context) (Collected, error) {
	done, err := p.inner.Store.Forget(ctx)
	return Collected(done), err
}
