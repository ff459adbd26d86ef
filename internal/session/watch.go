//go:build linux

package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// firstLook is how long a run must last before it is worth looking at.
const firstLook = 250 * time.Millisecond

// watch records the bases of changed files while the command runs, since the user
// may edit the real ones before the run ends. finish hands active back.
//
// Each command of a shared step watches for itself: any of the others may end,
// or have its ws suspended or killed.
func (t *task) watch(active *snapshot.Active, base *baseline) (finish func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { t.watchBases(ctx, active, base) })
	if slices.Contains(t.policy.KillOn, policy.KillOnPath) {
		watching.Go(func() { t.guardPaths(ctx) })
	}
	return func() {
		cancel()
		watching.Wait()
	}
}

// repeat calls look until ctx ends, with pauses that keep it within 2% of a core.
func repeat(ctx context.Context, first, shortest time.Duration, look func()) {
	for pause := first; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		look()
		pause = max(shortest, 50*time.Since(began))
	}
}

func (t *task) watchBases(ctx context.Context, active *snapshot.Active, base *baseline) {
	if t.joined && store.IsInternal(t.workspace.Name) {
		return // checks that run side by side have their changes dropped
	}
	select {
	case <-ctx.Done():
		return
	case <-time.After(firstLook):
	}
	base.take(ctx, active.Untouched())
	// A failure here can only turn a merge into a conflict. The scan at sealing is the one that counts.
	repeat(ctx, 0, time.Second, func() {
		_, fresh, _ := active.Bases()
		if len(fresh) == 0 {
			return
		}
		manifest, err := active.KeepBases(fresh)
		if err == nil {
			_ = t.project.Store.Record(ctx, store.Seen{Workspace: t.workspace.Name, Manifest: manifest, Entries: fresh})
		}
	})
}

// guardPaths stops the run when it changes a protected path, or when nobody can tell whether it has.
func (t *task) guardPaths(ctx context.Context) {
	const mostFailures = 5 // in a row; one may be a file that was just moved
	active := snapshot.Open(t.workspace, t.head)
	failures := 0
	repeat(ctx, 20*time.Millisecond, 50*time.Millisecond, func() {
		changed, _, err := active.Bases()
		if err == nil {
			failures = 0
		} else {
			failures++
		}
		if failures == mostFailures {
			t.project.Notify("kill_on can't see what the task changes, so it stops it: " + err.Error())
		}
		if failures >= mostFailures || slices.ContainsFunc(changed, t.protected) {
			_ = t.box.Kill(policy.KillOnPath) // it may have ended already
		}
	})
}

func (t *task) protected(e overlay.Entry) bool {
	root := t.project.Root
	return fsx.Beneath(e.Path, root) && !e.After.Mode.IsDir() && t.config.Protected(e.Path[len(root)+1:])
}
