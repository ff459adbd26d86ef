//go:build linux

package workspace

import (
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/overlay"
)

// firstLook is how long a run must last before it is worth looking at.
const firstLook = 250 * time.Millisecond

// watch records the bases of changed files while the task runs, since the user
// may edit the real ones before it ends. finish hands the scanner back.
func (t *task) watch(scanner *overlay.Scanner, base *baseline) (finish func()) {
	scanner.Baseline = base.lookup
	guarding := slices.Contains(t.policy.KillOn, policy.KillOnPath)
	pause, shortest := firstLook, time.Second
	if guarding {
		pause, shortest = 20*time.Millisecond, 50*time.Millisecond
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for first := true; ; first = false {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			if first {
				base.take(ctx, scanner.Untouched())
			}
			began := time.Now()
			all, fresh, _ := scanner.Bases() // the scan at sealing is the one that counts
			if guarding && slices.ContainsFunc(all, t.protected) {
				_ = t.box.Kill(policy.KillOnPath) // it may have ended already
			}
			t.keepSeen(ctx, scanner, fresh)
			pause = max(shortest, 50*time.Since(began)) // 2% of a core
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (t *task) protected(e overlay.Entry) bool {
	root := t.project.root
	return fsx.Beneath(e.Path, root) && !e.After.Mode.IsDir() && t.config.Protected(e.Path[len(root)+1:])
}

// keepSeen stores bases where whoever seals the run will find them. Failing to
// can only turn a merge into a conflict.
func (t *task) keepSeen(ctx context.Context, scanner *overlay.Scanner, fresh []overlay.Entry) {
	dir := t.live() + "/run/seen/" + overlay.NewID()
	if len(fresh) == 0 || fsx.MkdirAll(fsx.Disk, dir) != nil {
		return
	}
	hash, err := t.project.store.WriteManifest(dir, fresh, t.project.store.KeepBinary)
	if err != nil || fsx.WriteFile(fsx.Disk, dir+"/hash", []byte(hash), false) != nil {
		return
	}
	scanner.Seen = overlay.Compose(scanner.Seen, fresh)
	e := event{Workspace: t.name, Hash: hash}
	e.summarize(t.project.root, len(fresh), func(i int) string { return fresh[i].Path })
	_ = t.project.update(ctx, func(l *ledger) error { return l.record(typeSeen, e) })
}

func (w *Workspace) loadSeen() (seen []overlay.Entry) {
	looks, _ := fsx.List(w.live() + "/run/seen")
	for _, look := range looks {
		dir := w.live() + "/run/seen/" + look.Name
		hash, _ := fsx.ReadFile(fsx.Disk, dir+"/hash")
		entries, _ := w.project.store.ReadManifest(dir, string(hash))
		seen = append(seen, entries...)
	}
	overlay.Sort(seen)
	return seen
}

// look returns the workspace's entries, with those of a task that is still running.
func (w *Workspace) look(h *head) ([]overlay.Entry, error) {
	entries, err := w.project.store.Fold(h.stack())
	if err != nil || h == nil || h.Run == nil {
		return entries, err
	}
	scanner := w.scanner(h)
	scanner.Seen = w.loadSeen()
	live, err := scanner.Look()
	if err != nil {
		return nil, err
	}
	return overlay.Compose(entries, w.project.repo().Annotate(live, entries, scanner.AtStart)), nil
}
