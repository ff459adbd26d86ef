package pending

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// SpareCopies is how long a cached copy of the project may go unused before a routine collection deletes it.
const SpareCopies = 7 * 24 * time.Hour

// Collect frees space in a project's state. It expires the undo data and history that are past the configured
// retention, and deletes whatever no record refers to. It also deletes the cached copies and snapshots of the project,
// and the copies of git's state, that have been unused for longer than spare.
func Collect(ctx context.Context, p *project.Project, spare time.Duration) (store.Collected, error) {
	config, err := p.Config()
	if err != nil {
		return store.Collected{}, err
	}
	sealDeadRuns(ctx, p)
	copiesErr := errors.Join(
		p.Store.TrashCopies(spare), p.Store.DropNotes(spare), control.PruneMirror(ctx, p, spare > 0),
		p.Store.TrashNestedCopies(ctx, p.Home, spare),
	)
	done, err := p.Store.Collect(ctx, retention(config))
	return done, errors.Join(err, copiesErr, releaseCommits(ctx, p))
}

// sweep frees the space of a purged workspace. Unlike Collect, it expires nothing.
func sweep(ctx context.Context, p *project.Project) error {
	config, _ := p.Config() // a mistake in the configuration must not keep the user from freeing space
	sealDeadRuns(ctx, p)
	copiesErr := errors.Join(p.Store.TrashCopies(0), p.Store.DropNotes(0)) // the cached copies hold purged files too
	return errors.Join(p.Store.Sweep(ctx, retention(config)), copiesErr, releaseCommits(ctx, p))
}

func retention(c policy.Config) store.Retention {
	age, size, auditAge := c.Retention()
	return store.Retention{Age: age, Size: size, AuditAge: auditAge}
}

// sealDeadRuns seals the runs whose ws was killed, which frees their copies and work directories. Errors are ignored:
// the next command in that workspace reports them.
func sealDeadRuns(ctx context.Context, p *project.Project) {
	state, _ := p.Store.Current(ctx)
	for _, name := range state.Names() {
		w := project.Workspace{Project: p, Name: name}
		if w.Folder().HasRun() && !w.Folder().InUse() {
			_, _, _ = control.Current(ctx, w)
		}
	}
}

// CollectImages deletes the unpacked container images on which no open workspace of any project has run, and returns
// the number of bytes freed. If a project's state can't be read, every image is kept.
func CollectImages(ctx context.Context, p *project.Project) (freed int64, _ error) {
	var unreadable error
	// The callback runs while no run can start on the image, so its answer stays true.
	freed, err := session.Images(p).Collect(func(digest string) bool {
		projects, err := p.All()
		for _, other := range projects {
			state, failure := other.Store.Current(ctx)
			err = errors.Join(err, failure)
			usesIt := func(name string) bool { return slices.Contains(state.Head(name).Images, digest) }
			if failure == nil && slices.ContainsFunc(state.Names(), usesIt) {
				return true
			}
		}
		unreadable = cmp.Or(unreadable, err)
		return err != nil
	})
	return freed, errors.Join(err, unreadable)
}
