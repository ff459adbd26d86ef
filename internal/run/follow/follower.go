package follow

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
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

// Follower has the user's changes passed on to a running task.
type Follower struct {
	Workspace project.Workspace
	Run       *store.Run
	Recorder  *Recorder
	// PassOn makes the view right for some changed paths, and for those that later returns. It returns the paths that
	// must wait, and whether the workspace stands still.
	PassOn func(ctx context.Context, paths []string, later func() []string) (waiting []string, isStill bool, _ error)
	// RecordBases stores the bases that the witness knows. A hurrying ws has no witness, and may seal the task's files.
	RecordBases func(ctx context.Context)

	repo     gitrepo.Repo
	watcher  *watch.Watcher
	waiting  []string // changed paths that the view does not have yet
	flushes  chan flushRequest
	flushing flushRequest    // the ws that waits for the next passOn, if one does
	stores   map[string]bool // the credential stores that are hidden by now
	failure  string          // the last one that the user was told of
	swept    int64           // when the directories without watches were last looked through
	// hasPassedOn means that the user has changed something, after which times alone may not tell a file's base.
	hasPassedOn bool
	// stillAsOf is when the task had last used git, if its workspace was then found to stand still; otherwise 0.
	stillAsOf int64
}

// Follow waits until no other command of the run is its follower, and then has that job until ctx ends.
func (f *Follower) Follow(ctx context.Context) {
	due := time.After(RecordAfter)
	lock := f.becomeFollower(ctx)
	if lock == nil {
		return
	}
	defer lock.Release()
	f.repo = f.Workspace.Project.Repo()
	f.swept = f.Run.Start
	f.flushes = make(chan flushRequest)
	f.stores = map[string]bool{}
	for _, path := range f.Run.Hidden {
		f.stores[string(path)] = true
	}
	defer f.answer()
	var accepting sync.WaitGroup
	defer accepting.Wait()
	accepting.Go(func() { acceptFlushes(ctx, f.Workspace, f.flushes) })
	select {
	case <-ctx.Done():
		return
	case <-due:
	case f.flushing = <-f.flushes:
	}
	f.Recorder.Begin(ctx, f.Run.Isolation == store.Snapshotted)
	f.watcher = f.Recorder.watcher.Load()
	for f.gather(ctx) {
		f.passOn(ctx)
	}
}

// takeJob returns the lock that says who the follower is; nil if it never gets that.
func (f *Follower) becomeFollower(ctx context.Context) *fsx.Lock {
	const delay = 5 * time.Millisecond // spares the shortest runs a lock and a socket
	if !f.sleep(ctx, delay) {
		return nil
	}
	lock, err := fsx.OpenLock(f.Workspace.Folder().Path(store.OneRun.Named("follower")))
	if err != nil {
		f.Workspace.Project.Notify("your changes will not reach the running task: " + err.Error())
		return nil
	}
	for !lock.Try() {
		if !f.sleep(ctx, handOver) {
			lock.Close()
			return nil
		}
	}
	return lock
}

// latest returns all changes so far that the follower has not taken yet.
func (f *Follower) latest(ctx context.Context) []string {
	f.watcher.Flush(ctx)
	return f.watcher.Take()
}

// answer lets the ws go on that has hurried the follower.
func (f *Follower) answer() {
	if f.flushing.Conn != nil {
		f.flushing.Close()
		f.flushing = flushRequest{}
	}
}

// answerInformed is answer, after the bases that only the follower knows have been recorded.
func (f *Follower) recordAndAnswer(ctx context.Context) {
	if f.flushing.Conn != nil && f.hasPassedOn && f.Run.Isolation != store.Snapshotted {
		f.RecordBases(ctx)
	}
	f.answer()
}

// gather waits until there is something to pass on. It reports whether ctx is still alive.
func (f *Follower) gather(ctx context.Context) bool {
	for ctx.Err() == nil {
		if f.flushing.Conn == nil {
			f.wait(ctx)
		}
		if f.flushing.reach == Everywhere && f.Run.Isolation != store.Overlaid { // live files show by themselves
			since := f.swept
			f.swept = fsx.FileClock()
			f.watcher.SweepSkipped(since, f.Recorder.isOfProject)
		}
		if f.flushing.Conn != nil {
			f.waiting = append(f.waiting, f.latest(ctx)...)
		}
		mayFollowAgain := f.stillAsOf != 0 && f.stillAsOf != f.Recorder.active.LastGitUse()
		if len(f.waiting) > 0 || mayFollowAgain || f.Workspace.Folder().Has(store.MayLag) {
			break
		}
		f.recordAndAnswer(ctx)
	}
	return ctx.Err() == nil
}

// wait returns once anything has happened that may need passing on.
func (f *Follower) wait(ctx context.Context) {
	patience := recheck
	if len(f.waiting) > 0 && !f.repo.IsHalfWay() {
		patience = handOver // the task's git may have finished
	}
	select {
	case <-ctx.Done():
	case f.flushing = <-f.flushes:
	case <-f.watcher.Wake:
		f.collectBurst(ctx)
	case <-time.After(patience):
		f.noticeStores()
	}
}

// letSettle collects a burst. A file that must be hidden does not wait for the rest.
func (f *Follower) collectBurst(ctx context.Context) {
	later := visibility.OfRun(f.Workspace.Project, f.Run)
	for began := time.Now(); time.Since(began) < longestWait; {
		paths := f.watcher.Take()
		f.waiting = append(f.waiting, slices.DeleteFunc(slices.Clone(paths), f.repo.IsLock)...)
		isOver := len(paths) == 0 && !f.repo.IsCheckingOut()
		if isOver || slices.ContainsFunc(paths, later.Hides) || !f.sleep(ctx, quietTime) {
			return
		}
	}
}

func (f *Follower) noticeStores() {
	for _, path := range visibility.OfRun(f.Workspace.Project, f.Run).Stores {
		if !f.stores[path] {
			f.stores[path] = true
			f.waiting = append(f.waiting, path)
		}
	}
}

// passOn has the view made right. What can't be passed on yet keeps waiting.
func (f *Follower) passOn(ctx context.Context) {
	began := time.Now()
	gitUse := f.Recorder.active.LastGitUse()
	waiting, isStill, err := f.PassOn(ctx, f.waiting, func() []string { return f.latest(ctx) })
	f.waiting = waiting
	f.stillAsOf = 0
	if isStill {
		f.stillAsOf = gitUse
	}
	f.hasPassedOn = true
	f.recordAndAnswer(ctx)
	if err != nil && ctx.Err() == nil && err.Error() != f.failure {
		f.failure = err.Error()
		f.Workspace.Project.Notify("your changes have not reached the running task yet: " + f.failure)
	}
	// However busy the user's programs are, the task gets most of the time.
	f.sleep(ctx, min(2*time.Since(began), longestWait))
}

// rest reports whether all of the time has passed, and no ws has hurried the follower.
func (f *Follower) sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case f.flushing = <-f.flushes:
		return false
	case <-time.After(duration):
		return true
	}
}
