//go:build linux

package session

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/treewatch"
	"github.com/ws/ws/overlay"
)

// A burst of changes, such as a checkout, is passed on as one: once it has been quiet for a moment,
// or has gone on for long.
const (
	quietTime   = 40 * time.Millisecond
	longestWait = 400 * time.Millisecond
	// recheck is how often things that wake no watch are looked for.
	recheck = 500 * time.Millisecond
)

// follower passes the user's changes on to a running task. One command of a run has that job at a time.
type follower struct {
	*task
	base    *baseline
	watcher *treewatch.Watcher
	waiting []string        // changed paths that the view does not have yet
	stores  map[string]bool // the credential stores that are hidden by now
	failure string          // the last one that the user was told of
}

// follow does that until ctx ends.
func (t *task) follow(ctx context.Context, base *baseline) {
	lock, err := fsx.OpenLock(t.workspace.Live().Path(store.OneRun.Named("follower")))
	if err != nil {
		t.project.Notify("your changes will not reach the running task: " + err.Error())
		return
	}
	defer lock.Release()
	for !lock.Try() {
		if !sleep(ctx, recheck) {
			return
		}
	}
	f := &follower{task: t, base: base, stores: map[string]bool{}}
	for _, path := range t.head.Run.Hidden {
		f.stores[string(path)] = true
	}
	f.watcher = treewatch.New(f.watchOptions(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { f.watcher.Run(ctx) })
	for f.gather(ctx) {
		f.passOn(ctx)
	}
}

// sleep reports whether ctx is still alive afterwards.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func (f *follower) watchOptions(ctx context.Context) treewatch.Options {
	p := f.project
	ignored := map[string]bool{}
	for _, dir := range p.Repo().IgnoredDirs(ctx) {
		ignored[dir] = true
	}
	since := f.head.Run.Start
	if !f.joined {
		since = min(since, f.unseenSince)
	}
	return treewatch.Options{
		Roots: p.OwnDirs(),
		Since: since,
		// Installed packages can have more directories than the project. A change to them shows at their top.
		Skip: func(dir string) bool {
			return ignored[fsx.Parent(dir)] || dir == p.Store.State || strings.HasSuffix(dir, "/fsmonitor--daemon")
		},
		Polling: func(why error) {
			p.Notify("the kernel has no more inotify watches (" + why.Error() + "), so ws polls for your changes, " +
				"and they can take longer to reach the task; raise fs.inotify.max_user_watches and max_user_instances")
		},
	}
}

// gather waits until there is something to pass on. It reports whether ctx is still alive.
func (f *follower) gather(ctx context.Context) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-f.watcher.Stirred:
			f.letSettle(ctx)
		case <-time.After(recheck):
			f.noticeStores()
		}
		if len(f.waiting) > 0 || f.workspace.Live().Has(store.Behind) {
			return true
		}
	}
}

// letSettle collects a burst. A file that must be hidden does not wait for the rest.
func (f *follower) letSettle(ctx context.Context) {
	later := laterOf(f.project, f.head.Run)
	for began := time.Now(); time.Since(began) < longestWait; {
		paths := f.watcher.Take()
		f.waiting = append(f.waiting, paths...)
		gitIsBusy := fsx.Probe(f.base.repo.Dir + "/index.lock").Exists()
		if len(paths) == 0 && !gitIsBusy || slices.ContainsFunc(paths, later.Hides) || !sleep(ctx, quietTime) {
			return
		}
	}
}

func (f *follower) noticeStores() {
	for _, path := range laterOf(f.project, f.head.Run).Stores {
		if !f.stores[path] {
			f.stores[path] = true
			f.waiting = append(f.waiting, path)
		}
	}
}

// passOn realigns the view. What it can't pass on yet keeps waiting.
func (f *follower) passOn(ctx context.Context) {
	slices.SortFunc(f.waiting, fsx.Compare)
	f.waiting = slices.Compact(f.waiting)
	began := time.Now()
	err := settled(ctx, f.workspace, func(s standing) error {
		if s.running == nil || s.head.Run.ID != f.head.Run.ID {
			return nil
		}
		return paused(ctx, f.workspace, s, f.base, func(r *liveRun) (err error) {
			f.waiting, err = r.takeIn(context.WithoutCancel(ctx), f.waiting)
			return err
		})
	})
	if err != nil && ctx.Err() == nil && err.Error() != f.failure {
		f.failure = err.Error()
		f.project.Notify("your changes have not reached the running task yet: " + f.failure)
	}
	// However busy the user's programs are, the task gets most of the time.
	sleep(ctx, min(2*time.Since(began), longestWait))
}

// takeIn is realign for the user's changes. It returns those that must wait.
func (r *liveRun) takeIn(ctx context.Context, real []string) (waiting []string, _ error) {
	scan, err := r.scanned()
	if err != nil {
		return real, err
	}
	if r.touchesGit(real) && r.gitIsBusy(scan) {
		// It has read the old index or ref, and would put that back.
		isGit := func(path string) bool { return r.touchesGit([]string{path}) }
		waiting = slices.DeleteFunc(slices.Clone(real), func(path string) bool { return !isGit(path) })
		real = slices.DeleteFunc(real, isGit)
		r.keepsGit = true
	}
	if len(real) > 0 || r.head.Run.Behind {
		err = r.realign(ctx, real)
	} else {
		r.workspace.Live().Drop(store.Behind)
	}
	if len(r.unshown) > 0 {
		real = r.unshown // writing the others again would wake the task's watchers again
	}
	if err != nil {
		return append(waiting, real...), err
	}
	return waiting, nil
}

// gitIsBusy reports whether a git of the task's holds a lock.
func (r *liveRun) gitIsBusy(scan overlay.Scan) bool { return scan.Listing.HasFile(gitstate.IsLock) }
