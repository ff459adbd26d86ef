package follow

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// A burst of changes, such as a checkout, is passed on as one. That happens once the burst has paused for quietTime, or
// has gone on for longestWait.
const (
	quietTime   = 40 * time.Millisecond
	longestWait = 400 * time.Millisecond
	// recheck is how often the follower checks for what no watch reports, such as a new credential store.
	recheck = 500 * time.Millisecond
	// handOver is how often a command checks whether it can become the follower, and how often the follower tries again
	// with changes that have had to wait.
	handOver = 100 * time.Millisecond
)

// LongestPause is how long PassOn may keep a task paused while the user's changes keep coming.
const LongestPause = 2 * time.Second

// Changes are what a Follower asks to have passed on.
type Changes struct {
	Paths []string
	// Later returns the paths that have changed since Paths was collected, or since its last call.
	Later func() []string
	// OnlyIfIdle means that nothing is to be passed on unless the task is idle. The error is then sandbox.ErrNotIdle.
	OnlyIfIdle bool
}

// Follower decides when the user's changes are passed on to a running task. The caller sets the exported fields.
type Follower struct {
	Workspace project.Workspace
	Run       *store.Run
	Recorder  *Recorder
	// PassOn updates the task's view. It returns the paths that must wait, and whether the workspace stands still.
	PassOn func(ctx context.Context, changes Changes) (waiting []string, isStill bool, _ error)
	// RecordBases stores the bases that the Recorder knows. A ws that calls Flush has no Recorder, and may go on to
	// seal the task's files.
	RecordBases func(ctx context.Context)

	lock      *fsx.Lock    // the run's follower holds it
	isLeading bool         // this command holds the lock
	listener  net.Listener // for flushes

	repo     gitrepo.Repo
	watcher  *watch.Watcher
	waiting  []string // changed paths that the view does not have yet
	flushes  chan flushRequest
	flushing flushRequest    // the request that waits for the next passOn; zero if none does
	stores   map[string]bool // the credential stores that have been hidden so far
	failure  string          // the last error that the user was told of
	swept    int64           // when the directories without watches were last looked through
	// hasPassedOn means that the user has changed something, after which times alone may not tell a file's base.
	hasPassedOn bool
	// hasFailed means that the last passOn failed. The cause can last for hours, and each try pauses the task.
	hasFailed bool
	// stillAsOf is when the task had last used git, if its workspace was then found to stand still; otherwise 0.
	stillAsOf int64
}

// Claim makes this command the run's follower, unless another command is. It comes before the task starts, so that
// there is no moment at which the task runs and a flush finds nobody to wait for. If Claim succeeds, Follow must be
// called.
func (f *Follower) Claim() (err error) {
	f.lock, err = fsx.OpenLock(f.Workspace.Folder().Path(store.OneRun.Named("follower")))
	if err == nil {
		f.tryToLead()
	}
	return err
}

func (f *Follower) tryToLead() {
	f.isLeading = f.lock.Try()
	if f.isLeading {
		f.listener, _ = socket.Listen(f.Workspace.Folder().FlushSocket()) // without one, changes only arrive later
	}
}

// Follow waits until no other command of the run is its follower, and then is the follower until ctx ends.
func (f *Follower) Follow(ctx context.Context) {
	due := time.After(RecordAfter)
	for !f.isLeading {
		if !f.sleep(ctx, handOver) {
			f.lock.Close()
			return
		}
		f.tryToLead()
	}
	defer f.lock.Release()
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
	if f.listener != nil {
		accepting.Go(func() { acceptFlushes(ctx, f.listener, f.flushes) })
	}
	select {
	case <-ctx.Done():
		return
	case <-due:
	case f.flushing = <-f.flushes:
	}
	f.Recorder.Begin(ctx, f.Run.Isolation == store.Snapshotted)
	f.watcher = f.Recorder.watcher.Load()
	for f.gather(ctx) {
		f.passOnInLull(ctx)
	}
}

// latest returns all changes so far that the follower has not taken yet.
func (f *Follower) latest(ctx context.Context) []string {
	f.watcher.Flush(ctx)
	return f.watcher.Take()
}

// answer lets the ws that is waiting in Flush go on, if there is one.
func (f *Follower) answer() {
	if f.flushing.Conn != nil {
		f.flushing.Close()
		f.flushing = flushRequest{}
	}
}

// recordAndAnswer is answer, but first records the bases that only the follower knows.
func (f *Follower) recordAndAnswer(ctx context.Context) {
	if f.flushing.Conn != nil && f.hasPassedOn && f.Run.Isolation != store.Snapshotted {
		f.RecordBases(ctx)
	}
	f.answer()
}

// gather waits until there is something to pass on. It returns false if ctx has ended.
func (f *Follower) gather(ctx context.Context) bool {
	for ctx.Err() == nil {
		if f.flushing.Conn == nil {
			f.wait(ctx)
		}
		if f.flushing.reach == Everywhere && f.Run.Isolation != store.Overlaid { // real files show by themselves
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
	if len(f.waiting) > 0 && !f.hasFailed && !f.repo.IsHalfWay() {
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

// collectBurst collects changes until they pause. A file that must be hidden does not wait for the rest of its burst.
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

// noticeStores adds the credential stores that have appeared since the run began to the waiting paths.
func (f *Follower) noticeStores() {
	for _, path := range visibility.OfRun(f.Workspace.Project, f.Run).Stores {
		if !f.stores[path] {
			f.stores[path] = true
			f.waiting = append(f.waiting, path)
		}
	}
}

// passOn calls PassOn with the waiting paths. The paths that can't be passed on yet keep waiting. It returns false if
// onlyIfIdle is set and the task is not idle.
func (f *Follower) passOn(ctx context.Context, onlyIfIdle bool) bool {
	began := time.Now()
	gitUse := f.Recorder.active.LastGitUse()
	later := func() []string { return f.latest(ctx) }
	waiting, isStill, err := f.PassOn(ctx, Changes{Paths: f.waiting, Later: later, OnlyIfIdle: onlyIfIdle})
	if err == sandbox.ErrNotIdle {
		return false
	}
	f.waiting = waiting
	f.stillAsOf = 0
	if isStill {
		f.stillAsOf = gitUse
	}
	f.hasPassedOn = true
	f.hasFailed = err != nil
	f.recordAndAnswer(ctx)
	if err != nil && ctx.Err() == nil && err.Error() != f.failure {
		f.failure = err.Error()
		f.Workspace.Project.Notify("your changes have not reached the running task yet: " + f.failure)
	}
	// However busy the user's programs are, the task gets at least half of the time.
	took := time.Since(began)
	f.sleep(ctx, min(took, LongestPause)+min(took, longestWait/2))
	return true
}

// sleep waits for a duration, and reports whether all of it has passed. A flush or the end of ctx cuts it short.
func (f *Follower) sleep(ctx context.Context, duration time.Duration) bool {
	flushes := f.flushes
	if f.flushing.Conn != nil {
		flushes = nil // one at a time
	}
	select {
	case <-ctx.Done():
		return false
	case f.flushing = <-flushes:
		return false
	case <-time.After(duration):
		return true
	}
}
