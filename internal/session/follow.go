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
)

// follower passes the user's changes on to a running task. One command of a run has that job at a time.
type follower struct {
	*task
	base    *baseline
	watcher *treewatch.Watcher
	waiting usersChanges
	hurries chan net.Conn
	hurried net.Conn        // the ws that waits for the next passOn, if one does
	stores  map[string]bool // the credential stores that are hidden by now
	failure string          // the last one that the user was told of
}

// follow does that until ctx ends. It first calls takeBase, which fills base.
func (t *task) follow(ctx context.Context, base *baseline, takeBase func()) {
	due := time.After(firstLook)
	if !sleep(ctx, shortestRun) {
		return
	}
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
	f := &follower{task: t, base: base, stores: map[string]bool{}, hurries: make(chan net.Conn)}
	defer f.answer()
	var background sync.WaitGroup
	defer background.Wait()
	listener, err := listenOnSocket(t.workspace.Live().Follower())
	if err == nil { // or else nobody can hurry it
		background.Go(func() { acceptHurries(ctx, listener, f.hurries) })
	}
	select {
	case <-ctx.Done():
		return
	case <-due:
	case f.hurried = <-f.hurries:
	}
	takeBase()
	for _, path := range t.head.Run.Hidden {
		f.stores[string(path)] = true
	}
	f.watcher = treewatch.New(f.watchOptions(ctx))
	f.waiting.headSince = f.watcher.Since
	background.Go(func() { f.watcher.Run(ctx) })
	for f.gather(ctx) {
		f.passOn(ctx)
	}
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
			f.watcher.Flush(ctx)
			f.waiting.paths = append(f.waiting.paths, f.watcher.Take()...)
		}
		if len(f.waiting.paths) > 0 || f.workspace.Live().Has(store.Behind) {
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
	case <-time.After(recheck):
		f.noticeStores()
	}
}

// letSettle collects a burst. A file that must be hidden does not wait for the rest.
func (f *follower) letSettle(ctx context.Context) {
	later := laterOf(f.project, f.head.Run)
	for began := time.Now(); time.Since(began) < longestWait; {
		paths := f.watcher.Take()
		f.waiting.paths = append(f.waiting.paths, paths...)
		gitIsBusy := fsx.Probe(f.base.repo.Dir + "/index.lock").Exists()
		if len(paths) == 0 && !gitIsBusy || slices.ContainsFunc(paths, later.Hides) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case f.hurried = <-f.hurries:
			return
		case <-time.After(quietTime):
		}
	}
}

func (f *follower) noticeStores() {
	for _, path := range laterOf(f.project, f.head.Run).Stores {
		if !f.stores[path] {
			f.stores[path] = true
			f.waiting.paths = append(f.waiting.paths, path)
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
		return paused(ctx, f.workspace, s, f.base, func(r *liveRun) error {
			return r.takeIn(context.WithoutCancel(ctx), &f.waiting)
		})
	})
	f.answer()
	if err != nil && ctx.Err() == nil && err.Error() != f.failure {
		f.failure = err.Error()
		f.project.Notify("your changes have not reached the running task yet: " + f.failure)
	}
	// However busy the user's programs are, the task gets most of the time.
	sleep(ctx, min(2*time.Since(began), longestWait))
}
