//go:build linux

package gate

import (
	"context"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// throwaway is a workspace that checks run in. It keeps nothing but their caches.
type throwaway struct {
	workspace project.Workspace
	changes   *review.Review // what is being judged
	release   func()
}

// newThrowaway returns a workspace that shows the project with entries laid over it.
func newThrowaway(
	ctx context.Context, p *project.Project, entries []overlay.Entry, changes *review.Review,
) (*throwaway, error) {
	name, release, err := p.Store.Slot(store.ForChecks)
	if err != nil {
		return nil, err
	}
	w := project.Workspace{Project: p, Name: name}
	// The sandbox of a gate that was just killed may not have ended yet.
	err = session.WhenAtRest(ctx, w, func(*store.Head) error {
		stack, err := p.Store.Layers.Build(nil, entries)
		if err != nil {
			return err
		}
		return p.Store.Record(ctx, store.Set{Workspace: name, Head: &store.Head{Stack: stack, Boot: p.Store.Boot()}})
	})
	if err != nil {
		release()
		return nil, err
	}
	return &throwaway{workspace: w, changes: changes, release: release}, nil
}

// close drops the workspace. Whatever it misses, the collector gets.
func (t *throwaway) close() {
	defer t.release()
	ctx, s := context.Background(), t.workspace.Project.Store
	_ = session.AtRest(ctx, t.workspace, func(h *store.Head) error {
		if err := s.Record(ctx, store.Set{Workspace: t.workspace.Name}); err != nil {
			return err
		}
		for _, layer := range h.Layers() {
			_ = fsx.RemoveAll(fsx.Disk, s.Layers.Path(layer.ID))
		}
		return t.workspace.Live().DeleteTmp()
	})
}

// entries returns what the workspace holds over the real project.
func (t *throwaway) entries(ctx context.Context) ([]overlay.Entry, error) {
	h, _, err := session.Current(ctx, t.workspace)
	if err != nil {
		return nil, err
	}
	return t.workspace.Project.Store.Layers.Fold(h.Layers())
}
