package control

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// LayGround returns h's ground, with the layers that a view needs beneath the workspace's own.
func LayGround(ctx context.Context, source ground.Source, h *store.Head, wantsSnapshot bool) (ground.Ground, error) {
	checkouts, err := checkoutsOf(source, h)
	if err != nil {
		return ground.Ground{}, err
	}
	return source.Lay(ctx, h.Ground, checkouts, wantsSnapshot)
}

// checkoutsOf returns the checkouts from which the files of a still workspace are restored. It returns none if the
// workspace follows the project, or already has a snapshot that will do.
func checkoutsOf(source ground.Source, h *store.Head) ([]gitmerge.Checkout, error) {
	if !h.Ground.IsStill() || h.Ground.IsSnapshot() && h.Ground.Hiding == source.Hiding.Key {
		return nil, nil
	}
	entries, _, err := gitmerge.Outline(source.Repo, source.Layers, h.Stack)
	return gitmerge.Checkouts(source.Repo, entries), err
}

// nextGround sets the ground of next, the head that the view is to show, and adds to u the paths at which that ground
// differs from the view's.
func (r *PausedRun) nextGround(
	ctx context.Context, next *store.Head, source ground.Source, u *backend.Update,
) (err error) {
	shown, _ := r.Head.Shown().Parted()
	isOnSnapshot := ground.Ground{Layers: shown}.IsSnapshot()
	switch g := next.Ground; {
	case r.Head.Run.Phase == store.Behind || g.Still != r.Head.Ground.Still:
		next.Ground, err = LayGround(ctx, source, next, isOnSnapshot)
	case !g.IsStill():
		return nil // the view gets the real files, and those join the ground
	case !g.IsSnapshot() && len(u.Real) > 0:
		var checkouts []gitmerge.Checkout
		checkouts, err = checkoutsOf(source, next)
		if err == nil {
			next.Ground, err = source.Restore(ctx, g, checkouts, u.Real)
		}
	}
	u.Under = next.Ground.Layers
	if err != nil || slices.Equal(shown, u.Under) {
		return err
	}
	from, fromErr := source.Layers.Tree(shown)
	to, toErr := source.Layers.Tree(u.Under)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	u.Also, err = from.Differences(to, r.workspace.Project.Root)
	return err
}

// PruneMirror frees the objects that only the mirror of git's directory still has. Unless keep is set, it removes the
// whole mirror. It does nothing while a task runs.
func PruneMirror(ctx context.Context, p *project.Project, keep bool) error {
	source := p.Ground(ground.Hiding{})
	mirrors := fsx.Parent(source.Mirror())
	if !fsx.Probe(mirrors).Exists() {
		return nil
	}
	return p.Store.WhileNoneRuns(ctx, func() (err error) {
		names, _ := fsx.Disk.ReadDir(mirrors) // a directory that can't be read counts as empty
		for _, name := range names {
			if path := mirrors + "/" + name; path != source.Mirror() || !keep {
				err = errors.Join(err, fsx.RemoveAll(fsx.Disk, path))
			}
		}
		if keep && fsx.Probe(source.Mirror()).Exists() {
			err = errors.Join(err, source.UpdateMirror(ctx, true))
		}
		return err
	})
}

// FitGit readies git's files for a view of h on a snapshot. It updates the mirror of git's objects, and returns the
// layers of git's state with an index that describes the snapshot's files.
func FitGit(ctx context.Context, source ground.Source, h *store.Head) (gitdir.Stored, error) {
	if err := source.UpdateMirror(ctx, false); err != nil {
		return h.Git, err
	}
	return source.Fit(h.Ground, h.Git)
}
