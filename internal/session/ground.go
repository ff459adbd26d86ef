//go:build linux

package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/ground"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/view"
)

var prefersSnapshots bool

// PretendAllPreferSnapshots lets tests run every task of this process on one. It must be called before any run.
func PretendAllPreferSnapshots() { prefersSnapshots = true }

// wantsSnapshot reports whether the task's run is to lie on a snapshot.
func (t *task) wantsSnapshot(v view.View) bool {
	if t.head.Ground.IsSnapshot() {
		return true // the workspace stands still on one
	}
	if len(t.ways) == 0 || t.ways[0].isolation != store.Snapshotted {
		return false
	}
	switch t.policy.Backend {
	case "overlay", "copy":
		return false
	case policy.Auto:
		isAgents := t.policy.Agent != "" || t.policy.Strict()
		staysOpen := prefersSnapshots || t.command.PreferSnapshot || isAgents || t.head.Ground.IsStill()
		// A project that holds home is all of the user's files.
		isTooMuch := fsx.Within(t.project.Home, t.project.Root)
		if !staysOpen || isTooMuch || t.command.AvoidSnapshot || store.IsCheck(t.workspace.Name) {
			return false
		}
	}
	request := snapshot.Request{Workspace: t.workspace, View: v, MountPoints: snapshot.MountPoints()}
	return t.ways[0].snapshotter.Refusal(request) == ""
}

// layGround returns a head's ground, with the layers for a view.
func layGround(ctx context.Context, source ground.Source, h *store.Head, wantsSnapshot bool) (ground.Ground, error) {
	checkouts, err := checkoutsOf(source, h)
	if err != nil {
		return ground.Ground{}, err
	}
	return source.Lay(ctx, h.Ground, checkouts, wantsSnapshot)
}

// checkoutsOf returns those of a head that needs pins.
func checkoutsOf(source ground.Source, h *store.Head) ([]gitmerge.Checkout, error) {
	if !h.Ground.IsStill() || h.Ground.IsSnapshot() && h.Ground.Veil == source.Veil.Key {
		return nil, nil
	}
	entries, err := source.Layers.Fold(h.Stack)
	return gitmerge.Checkouts(source.Repo, entries), err
}

// onGround lays the task's ground, and calls start while none of that can be collected.
func (t *task) onGround(ctx context.Context, v view.View, start func(mirror string) error) error {
	h := t.head
	wantsSnapshot := t.wantsSnapshot(v)
	if !wantsSnapshot && !h.Ground.IsStill() {
		return start("")
	}
	if err := t.checkCatchUp(); err != nil { // a ground costs too much to lay on a hope
		return err
	}
	return t.project.Store.Pin(ctx, func() error {
		shared, err := v.Shared()
		if err != nil {
			return err
		}
		source := t.project.Ground(view.AsOfNow(t.project, t.policy).Veil(v.Hidden(shared, nil)))
		h.Ground, err = layGround(ctx, source, h, wantsSnapshot)
		if err == nil && h.Ground.IsSnapshot() {
			h.Git, err = fitGit(ctx, source, h)
			t.began = time.Now() // linking has given real files new ctimes, and no task has seen any yet
		}
		if err != nil {
			return err
		}
		return start(source.Mirror())
	})
}

// fitGit readies git's files for a view of a head on a snapshot, and returns the layers with its state.
func fitGit(ctx context.Context, source ground.Source, h *store.Head) (gitdir.Stored, error) {
	if err := source.UpdateMirror(ctx, false); err != nil {
		return h.Git, err
	}
	return source.Fit(h.Ground, h.Git)
}

// nextGround gives the head that a live view is to show its ground, and tells an update what that means for the view.
func (r *liveRun) nextGround(
	ctx context.Context, next *store.Head, source ground.Source, u *snapshot.Update,
) (err error) {
	shown, _ := r.head.Shown().Parted()
	isOnSnapshot := ground.Ground{Layers: shown}.IsSnapshot()
	switch g := next.Ground; {
	case r.head.Run.Phase == store.Behind || g.Still != r.head.Ground.Still:
		next.Ground, err = layGround(ctx, source, next, isOnSnapshot)
	case !g.IsStill():
		return nil // the view gets the real files, and those join the ground
	case !g.IsSnapshot() && len(u.Real) > 0:
		var checkouts []gitmerge.Checkout
		checkouts, err = checkoutsOf(source, next)
		if err == nil {
			next.Ground, err = source.Pin(ctx, g, checkouts, u.Real)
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

// PruneMirror frees the objects that only the mirror of git's directory still has. It does nothing while a task runs.
func PruneMirror(ctx context.Context, p *project.Project, keep bool) error {
	source := p.Ground(ground.Veil{})
	mirrors := fsx.Parent(source.Mirror())
	if !fsx.Probe(mirrors).Exists() {
		return nil
	}
	return p.Store.WhileNoneRuns(ctx, func() (err error) {
		names, _ := fsx.Disk.ReadDir(mirrors) // then there are none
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
