//go:build linux

package workspace

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/overlay"
)

// firstLook is how long a run must last before it is worth looking at.
const firstLook = 250 * time.Millisecond

// watch records the bases of changed files while the command runs, since the user
// may edit the real ones before the run ends. finish hands the scanner back.
//
// Each command of a shared step watches for itself: any of the others may end,
// or have its ws suspended or killed.
func (t *task) watch(scanner *overlay.Scanner, base *baseline) (finish func()) {
	scanner.Baseline = base.lookup
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { t.watchBases(ctx, scanner, base) })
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

func (t *task) watchBases(ctx context.Context, scanner *overlay.Scanner, base *baseline) {
	if t.joined && isInternal(t.name) {
		return // checks that run side by side have their changes dropped
	}
	select {
	case <-ctx.Done():
		return
	case <-time.After(firstLook):
	}
	base.take(ctx, scanner)
	loaded := map[string]bool{}
	repeat(ctx, 0, time.Second, func() {
		scanner.Seen = overlay.Compose(t.loadSeen(loaded), scanner.Seen)
		_, fresh, _ := scanner.Bases() // the scan at sealing is the one that counts
		t.keepSeen(ctx, fresh)
	})
}

// guardPaths stops the run when it changes a protected path, or when nobody can tell whether it has.
func (t *task) guardPaths(ctx context.Context) {
	const mostFailures = 5 // in a row; one may be a file that was just moved
	scanner := t.scanner(t.head)
	failures := 0
	repeat(ctx, 20*time.Millisecond, 50*time.Millisecond, func() {
		changed, _, err := scanner.Bases()
		if err == nil {
			failures = 0
		} else {
			failures++
		}
		if failures == mostFailures {
			t.project.notify("kill_on can't see what the task changes, so it stops it: " + err.Error())
		}
		if failures >= mostFailures || slices.ContainsFunc(changed, t.protected) {
			_ = t.box.Kill(policy.KillOnPath) // it may have ended already
		}
	})
}

func (t *task) protected(e overlay.Entry) bool {
	root := t.project.root
	return fsx.Beneath(e.Path, root) && !e.After.Mode.IsDir() && t.config.Protected(e.Path[len(root)+1:])
}

// keepSeen stores bases where whoever seals the run will find them. Failing to
// can only turn a merge into a conflict.
func (t *task) keepSeen(ctx context.Context, fresh []overlay.Entry) {
	dir := t.live() + "/run/seen/" + overlay.NewID()
	if len(fresh) == 0 || fsx.MkdirAll(fsx.Disk, dir) != nil {
		return
	}
	hash, err := t.project.store.WriteManifest(dir, fresh, t.project.store.KeepBinary)
	if err != nil || fsx.WriteFile(fsx.Disk, dir+"/hash", []byte(hash), false) != nil {
		return
	}
	e := event{Workspace: t.name, Hash: hash}
	e.summarize(t.project.root, pathsOf(fresh))
	e.allPaths = nil // the step will name them
	_ = t.project.update(ctx, func(l *ledger) error { return l.record(typeSeen, e) })
}

// loadSeen returns the bases that looks at the run have stored. It passes over
// the looks in loaded, and adds those that it reads.
func (w *Workspace) loadSeen(loaded map[string]bool) (seen []overlay.Entry) {
	looks, _ := fsx.List(w.live() + "/run/seen") // a base that is lost makes a conflict, no more
	for _, look := range looks {
		if loaded[look.Name] {
			continue
		}
		dir := w.live() + "/run/seen/" + look.Name
		hash, _ := fsx.ReadFile(fsx.Disk, dir+"/hash")
		entries, err := w.project.store.ReadManifest(dir, string(hash))
		loaded[look.Name] = err == nil // or else it is still being written
		seen = append(seen, entries...)
	}
	overlay.Sort(seen)
	return slices.CompactFunc(seen, func(a, b overlay.Entry) bool { return a.Path == b.Path })
}

// look returns the workspace's entries, with those of a task that is still running.
func (w *Workspace) look(h *head) ([]overlay.Entry, error) {
	entries, err := w.project.store.Fold(h.stack())
	if err != nil || h == nil || h.Run == nil {
		return entries, err
	}
	scanner := w.scanner(h)
	scanner.Seen = w.loadSeen(map[string]bool{})
	live, err := scanner.Look()
	if err != nil {
		return nil, err
	}
	return overlay.Compose(entries, w.project.repo().Annotate(live, entries, scanner.AtStart)), nil
}
