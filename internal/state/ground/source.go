package ground

import (
	"context"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Hiding describes the files that a run's policy hides, which the run's ground must not show.
type Hiding struct {
	Key   string   // differs whenever the policy does
	Paths []string // the real paths that are known to be hidden
	// Hides reports whether a path that is not in Paths is hidden because of its name.
	Hides func(path string, isDir bool) bool
}

// Source makes the grounds of one project. The caller must keep new layers from being collected until a journal record
// names them.
type Source struct {
	Layers overlay.Store
	Repo   gitrepo.Repo
	Cache  string   // the directory for the notes of the latest snapshots, and for the mirror
	Boot   string   // an ID that changes whenever the machine restarts
	Skip   []string // paths in the project that are no part of it, such as ws's own state
	Hiding Hiding

	Memo *Memo // may be nil

	Progress func(done, total int) // may be nil
	Notify   func(message string)  // tells the user something
}

func (s Source) root() string { return s.Layers.Project }

// Lay returns a workspace's ground, with the layers for a new run. If the workspace stands still, checkouts are the
// commits that it stands on. Without wantsSnapshot the run lies on the real files, unless the ground is a snapshot
// already.
func (s Source) Lay(
	ctx context.Context, g Ground, checkouts []gitmerge.Checkout, wantsSnapshot bool,
) (_ Ground, err error) {
	g = g.Lasting()
	switch {
	case g.IsSnapshot():
		g.Layers, err = s.underHiding(ctx, g, checkouts)
	case g.IsStill() && wantsSnapshot:
		g.Layers, err = s.takeRestored(ctx, g, checkouts)
		g.Kept, g.Usual = nil, 0
	case g.IsStill():
		g, err = s.Restore(ctx, g, checkouts, nil)
	case wantsSnapshot:
		g.Layers, err = s.take(ctx)
	}
	g.Hiding = s.Hiding.Key
	return g, err
}

func waitForLock(ctx context.Context, file string) (*fsx.Lock, error) {
	lock, err := fsx.OpenLock(file)
	if err != nil {
		return nil, err
	}
	if err := lock.Wait(ctx, fsx.Exclusive, func() error { return nil }); err != nil {
		return nil, err // Wait has closed the lock
	}
	return lock, nil
}
