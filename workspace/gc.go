package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/image"
)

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

// Image is one that is unpacked, for the tasks of any project to run on.
type Image struct {
	Reference string `json:"reference"` // by which it was first asked for
	Digest    string `json:"digest"`
	Bytes     int64  `json:"bytes"`
}

// Images lists them.
func (p *Project) Images() []Image {
	return convert(session.Images(p.inner).List(), func(i image.Image) Image {
		return Image{i.Reference, i.Digest, i.Bytes}
	})
}

// CollectImages deletes those on which no open workspace of any project has run.
func (p *Project) CollectImages(ctx context.Context) (Collected, error) {
	freed, err := pending.CollectImages(ctx, p.inner)
	return Collected{Freed: freed}, err
}
