package follow

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// RecordAfter is how long a run must last before recording the real files is worth its cost. A flush makes the
// recording begin sooner.
const RecordAfter = 250 * time.Millisecond

// Recorder is what one ws knows of the real files during a run. It knows nothing until Begin is called.
type Recorder struct {
	workspace project.Workspace
	active    *backend.Active
	since     int64
	base      *baseline

	ctx      context.Context
	cancel   func()
	watcher  atomic.Pointer[watch.Watcher]
	watching sync.WaitGroup
}

// NewRecorder returns a Recorder for the view of a run. The user's changes count from the instant since. The caller
// must close the Recorder.
func NewRecorder(w project.Workspace, active *backend.Active, since int64) *Recorder {
	recorder := &Recorder{workspace: w, active: active, since: since, base: newBaseline(w.Project)}
	recorder.ctx, recorder.cancel = context.WithCancel(context.Background())
	return recorder
}

// Close stops the watching.
func (r *Recorder) Close() {
	r.cancel()
	r.watching.Wait()
}

// Begin starts to watch the project, and records what its files hold. The end of ctx stops the recording, and Close
// stops the watching. A run on a snapshot needs no recording, since the snapshot has the files.
func (r *Recorder) Begin(ctx context.Context, onSnapshot bool) {
	watcher := watch.New(r.watchOptions(ctx))
	r.watching.Go(func() { watcher.Run(r.ctx) })
	r.watcher.Store(watcher)
	if !onSnapshot {
		r.base.take(ctx, r.active.Untouched())
		_ = r.active.KeepDirectories(r.base.directories()) // a failure only causes more conflicts
	}
}

func (r *Recorder) watchOptions(ctx context.Context) watch.Options {
	p := r.workspace.Project
	ignored := map[string]bool{}
	for _, dir := range p.Repo().IgnoredDirs(ctx) {
		ignored[dir] = true
	}
	return watch.Options{
		Roots: p.OwnDirs(),
		Since: r.since,
		// Installed packages can have more directories than the project. A change to them shows at their top.
		Skip: func(dir string) bool { return ignored[fsx.Parent(dir)] || !r.isOfProject(dir) },
		Polling: func(why error) {
			p.Notify("the kernel has no more inotify watches (" + why.Error() + "), so ws polls for your changes, " +
				"and they can take longer to reach the task; raise fs.inotify.max_user_watches and max_user_instances")
		},
	}
}

func (r *Recorder) isOfProject(dir string) bool {
	return dir != r.workspace.Project.Store.State && !strings.HasSuffix(dir, "/fsmonitor--daemon")
}

// AtStart returns what a real path held when the run began, if that is known.
func (r *Recorder) AtStart(path string) (overlay.Version, bool) { return r.base.lookup(path) }

// Dirty returns the paths that differed from git's index when the run began.
func (r *Recorder) Dirty() []string { return r.base.dirty() }

// Saves returns how often the user has saved a file since the run began. It returns 0 if Begin has not been called.
func (r *Recorder) Saves(path string) int {
	watcher := r.watcher.Load()
	if watcher == nil {
		return 0
	}
	return watcher.Saves(r.ctx, path)
}

// MayHaveLost reports whether the user may have deleted a file, or moved it away, since the run began.
func (r *Recorder) MayHaveLost(path string) bool {
	watcher := r.watcher.Load()
	return watcher == nil || watcher.MayHaveLost(r.ctx, path)
}
