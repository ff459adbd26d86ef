package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/image"
)

// Collected is what GC, CollectImages or Forget removed.
type Collected struct {
	Expired int   `json:"expired"` // how many operations can no longer be undone
	Freed   int64 `json:"freed_bytes"`
}

// GC frees disk space. It drops the undo data and the parts of the audit trail that are past the configured limits, and
// deletes whatever nothing refers to. Pending work always stays. The latest operation can still be undone, unless the
// project's directory is gone.
func (p *Project) GC(ctx context.Context) (Collected, error) {
	done, err := pending.Collect(ctx, p.inner, 0)
	return Collected(done), err
}

// Copies measures the copies or the snapshots of a project that ws keeps on disk.
type Copies struct {
	Project string `json:"project"` // the project's path
	Count   int    `json:"count"`
	Bytes   int64  `json:"bytes"`
}

// Copies measures the copies of the project that the copy backend keeps so that the next run starts sooner. GC frees
// them.
func (p *Project) Copies() Copies {
	count, bytes := p.inner.Store.Copies()
	return Copies{p.Root(), count, bytes}
}

// Snapshots measures the project's snapshots. GC frees the snapshots that no workspace uses.
func (p *Project) Snapshots() Copies {
	count, bytes := p.inner.Store.Snapshots()
	return Copies{p.Root(), count, bytes}
}

// Forget deletes all that ws keeps for a project whose directory is gone: its pending work, undo data and audit trail.
// It can't be undone.
func (p *Project) Forget(ctx context.Context) (Collected, error) {
	done, err := p.inner.Store.Forget(ctx)
	return Collected(done), err
}

// Image is an OCI image that has been unpacked for tasks to run on. All projects share the unpacked images.
type Image struct {
	Reference string `json:"reference"` // the name by which the image was first asked for
	Digest    string `json:"digest"`
	Bytes     int64  `json:"bytes"`
}

// Images lists the unpacked images, whichever project asked for them.
func (p *Project) Images() []Image {
	return convert(session.Images(p.inner).List(), func(i image.Image) Image {
		return Image{i.Reference, i.Digest, i.Bytes}
	})
}

// PullImage fetches the image that a reference stands for now, even if the reference is cached. A workspace that has
// run on the reference's earlier image stays on that one, until it is applied or discarded.
func (p *Project) PullImage(ctx context.Context, reference string) (Image, error) {
	held, err := session.Images(p.inner).Refresh(ctx, policy.ImageFrom(reference, p.inner.Dir, p.inner.Home))
	if err != nil {
		return Image{}, err
	}
	defer held.Close()
	return Image{reference, held.Digest, held.Bytes}, nil
}

// CollectImages deletes the unpacked images that no open workspace of any project has run on.
func (p *Project) CollectImages(ctx context.Context) (Collected, error) {
	freed, err := pending.CollectImages(ctx, p.inner)
	return Collected{Freed: freed}, err
}
