package session

import (
	"context"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/store"
)

var prefersSnapshots bool

// PretendAllPreferSnapshots makes every task of this process prefer a snapshot. It is for tests, and must be called
// before any run.
func PretendAllPreferSnapshots() { prefersSnapshots = true }

// wantsSnapshot reports whether the task's run is to lie on a snapshot.
func (t *task) wantsSnapshot(v visibility.View) bool {
	if t.head.Ground.IsSnapshot() {
		return true // the workspace stands still on a snapshot
	}
	// A project that holds home is all of the user's files.
	isTooMuch := fsx.Within(t.project.Home, t.project.Root)
	mustCopy := len(t.isolations) > 0 && t.isolations[0].Kind > store.Overlaid
	if t.command.StartsBranch && mustCopy && !isTooMuch {
		return true // each run's copy is then made from the snapshot, and not from the user's files of that day
	}
	if len(t.isolations) == 0 || t.isolations[0].Kind != store.Snapshotted {
		return false
	}
	switch t.policy.Backend {
	case "overlay", "copy":
		return false
	case policy.Auto:
		staysOpen := prefersSnapshots || t.command.PreferSnapshot || t.policy.Agent != "" || t.head.Ground.IsStill()
		isWorthIt := staysOpen && !t.command.AvoidSnapshot && !store.IsCheck(t.workspace.Name)
		// Among the real files, a file that must be hidden would show until ws had heard of it.
		if isTooMuch || !isWorthIt && !t.policy.Strict() {
			return false
		}
	}
	request := backend.Request{Workspace: t.workspace, View: v, MountPoints: backend.MountPoints()}
	return t.isolations[0].Snapshotter.Refusal(request) == ""
}

// checkNotInHome refuses a strict profile for a project that holds home, unless the user has chosen a backend. Such a
// project gets no snapshot, and no allowlist can keep the rest of home out of it.
func (t *task) checkNotInHome() error {
	if !t.policy.Strict() || t.policy.Backend != policy.Auto || !fsx.Within(t.project.Home, t.project.Root) {
		return nil
	}
	return fault.New(fault.Failed, "the %s profile keeps your home from a task, but the project here is %s",
		t.policy.Profile, text.Path(t.project.Root)).
		Next("run it in a project's directory; or if the task may read your home, add --backend overlay")
}

// groundSource returns the source of grounds that lack what v hides.
func (t *task) groundSource(v visibility.View) (ground.Source, error) {
	shared, err := v.Shared()
	if err != nil {
		return ground.Source{}, err
	}
	later := visibility.AsOfNow(t.project, t.policy)
	return t.project.Ground(later.Hiding(append(v.Hidden(shared, nil), later.CensoredIn(v.Clones())...))), nil
}

// onGround lays the task's ground, and calls start while the ground's layers can't be collected. mirror is
// ground.Source.Mirror, or "" if the run needs no ground.
func (t *task) onGround(ctx context.Context, v visibility.View, start func(mirror string) error) error {
	h := t.head
	wantsSnapshot := t.wantsSnapshot(v)
	if !wantsSnapshot && !h.Ground.IsStill() {
		return start("")
	}
	if err := t.checkCatchUp(); err != nil { // a ground costs too much to lay for an unchecked catch-up
		return err
	}
	return t.project.Store.KeepLayers(ctx, func() error {
		source, err := t.groundSource(v)
		if err != nil {
			return err
		}
		if warm := t.command.Warm; warm != nil && t.wantsWarm {
			source.Memo = &warm.watch.index
		}
		h.Ground, err = control.LayGround(ctx, source, h, wantsSnapshot)
		if err == nil && h.Ground.IsSnapshot() {
			h.Git, err = control.FitGit(ctx, source, h)
			t.began = time.Now() // linking has given real files new ctimes, and no task has seen any yet
		}
		if err != nil {
			return err
		}
		return start(source.Mirror())
	})
}
