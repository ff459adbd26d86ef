package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/image"
)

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
