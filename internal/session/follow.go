//go:build linux

package session

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/treewatch"
)

// A burst of changes, such as a checkout, is passed on as one: once it has been quiet for a moment,
// or has gone on for long.
const (
	quietTime   = 40 * time.Millisecond
	longestWait = 400 * time.Millisecond
	// recheck is how often things that wake no watch are looked for.
	recheck = 500 * time.Millisecond
	// handOver is how often a command looks whether the follower's job has become free.
	handOver = 100 * time.Millisecond
)

// follower passes the user's changes on to a running task. One command of a run has that job at a time.
type follower struct {
	*task
	base    *baseline
	watcher *treewatch.Watcher
	waiting []string // changed paths that the view does not have yet
	hurries chan net.Conn
	hurried net.Conn        // the ws that waits for the next passOn, if one does
	stores  map[string]bool // the credential stores that are hidden by now
	failure string          // the last one that the user was told of
}

// follow passes the user's changes on until ctx ends. takeBase fills base, which that needs.
func (t *task) follow(ctx context.Context, base *baseline, takeBase func()) {
	due := time.After(firstLook)
	lock := t.becomeFollower(ctx)
	if lock == nil {
		return
	}
	defer lock.Release()
	f := &follower{task: t, base: base, stores: map[string]bool{}, hurries: make(chan net.Conn)}
	for _, path := range t.head.Run.Hidden {
		f.stores[string(path)] = true
	}
	defer f.answer()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { acceptHurries(ctx, t.workspace, f.hurries) })
	select {
	case <-ctx.Done():
		return
	case <-due:
	case f.hurried = <-f.hurries:
	}
	takeBase()
	f.watcher = treewatch.New(f.watchOptions(ctx))
	background.Go(func() { f.watcher.Run(ctx) })
	for f.gather(ctx) {
		f.passOn(ctx)
	}
}

// becomeFollower waits until no other command has that job, and returns the lock that says so; nil if it never gets it.
func (t *task) becomeFollower(ctx context.Context) *fsx.Lock {
	const delay = 5 * time.Millisecond // spares the shortest runs a lock and a socket
	if !sleep(ctx, delay) {
		return nil
	}
	lock, err := fsx.OpenLock(t.workspace.Live().Path(store.OneRun.Named("follower")))
	if err != nil {
		t.project.Notify("your changes will not reach the running task: " + err.Error())
		return nil
	}
	for !lock.Try() {
		if !sleep(ctx, handOver) {
			lock.Close()
			return nil
		}
	}
	return lock
}

// latest returns all changes so far that the follower has not taken yet.
func (f *follower) latest(ctx context.Context) []string {
	f.watcher.Flush(ctx)
	return f.watcher.Take()
}

// answer lets the ws go on that has hurried the follower.
func (f *follower) answer() {
	if f.hurried != nil {
		f.hurried.Close()
		f.hurried = nil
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
	for ctx.Err() == nil {
		if f.hurried == nil {
			f.wait(ctx)
		}
		if f.hurried != nil {
			f.waiting = append(f.waiting, f.latest(ctx)...)
		}
		if len(f.waiting) > 0 || f.workspace.Live().Has(store.Behind) {
			break
		}
		f.answer()
	}
	return ctx.Err() == nil
}

// wait returns once anything has happened that may need passing on.
func (f *follower) wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case f.hurried = <-f.hurries:
	case <-f.watcher.Stirred:
		f.letSettle(ctx)
	case <-time.After(f.patience()):
		f.noticeStores()
	}
}

// patience returns how long to wait for a change before looking anyway.
func (f *follower) patience() time.Duration {
	if len(f.waiting) > 0 && !isHalfWay(f.base.repo) {
		return handOver // the task's git may have finished
	}
	return recheck
}

// letSettle collects a burst. A file that must be hidden does not wait for the rest.
func (f *follower) letSettle(ctx context.Context) {
	later := laterOf(f.project, f.head.Run)
	for began := time.Now(); time.Since(began) < longestWait; {
		paths := f.watcher.Take()
		f.waiting = append(f.waiting, slices.DeleteFunc(slices.Clone(paths), f.base.repo.IsLock)...)
		gitIsBusy := fsx.Probe(f.base.repo.Dir + "/index.lock").Exists()
		if len(paths) == 0 && !gitIsBusy || slices.ContainsFunc(paths, later.Hides) || !f.rest(ctx, quietTime) {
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
	began := time.Now()
	err := settled(ctx, f.workspace, func(s standing) error {
		if s.running == nil || s.head.Run.ID != f.head.Run.ID {
			return nil
		}
		return paused(ctx, f.workspace, s, f.base, func(r *liveRun) (err error) {
			f.waiting, err = r.takeIn(context.WithoutCancel(ctx), f.waiting, func() []string { return f.latest(ctx) })
			return err
		})
	})
	f.answer()
	if err != nil && ctx.Err() == nil && err.Error() != f.failure {
		f.failure = err.Error()
		f.project.Notify("your changes have not reached the running task yet: " + f.failure)
	}
	// However busy the user's programs are, the task gets most of the time.
	f.rest(ctx, min(2*time.Since(began), longestWait))
}

// rest reports whether all of the time has passed, and no ws has hurried the follower.
func (f *follower) rest(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case f.hurried = <-f.hurries:
		return false
	case <-time.After(duration):
		return true
	}
}
