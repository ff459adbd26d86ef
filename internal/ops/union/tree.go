//go:build unix

package union

import (
	"context"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Freshness is how long a Tree normally goes on showing the same files before it merges in the user's latest edits. If
// catching up is slow, the Tree waits up to three times as long.
const Freshness = 200 * time.Millisecond

// files is a source of files: the workspace at rest, a task's view, the real files, or a gitPointer.
type files interface {
	Lstat(path string) (fsx.Stat, error)
	ReadDir(path string) ([]string, error)
	Readlink(path string) (string, error)
	Open(path string, flags int) (fsx.File, error)
}

// Tree gives access to the files of one workspace, which need not exist yet. It is not safe for concurrent use.
type Tree struct {
	ctx           context.Context
	workspace     project.Workspace
	scratch       string
	removeScratch func()

	view    files       // what a task sees, or would see: atRest, or the files of run
	atRest  *layered    // the workspace as it was last read at rest
	run     *run        // nil at rest
	stamp   store.Stamp // the journal's stamp when view was loaded
	expires time.Time   // when view must be loaded again, even if the journal has not changed

	guard     guard
	emptyDirs map[string]bool // see emptydirs.go
	step      *step           // the latest step that this Tree recorded, if it may still be amended

	// These are explained in watched.go.
	realDirs    *watch.Dirs     // nil if inotify can't be used
	journal     *watch.Dirs     // watches the journal alone; nil if that is not possible
	watched     map[string]bool // the results of Watch
	changes     watch.Changes   // what Changes has yet to return
	wake        chan struct{}
	followUntil time.Time   // until then Tick keeps the view fresh, since a real file has changed
	ticked      store.Stamp // the journal's stamp at the last Tick
}

// Open returns the Tree of a workspace. The Tree uses ctx for all its later operations, and must be closed.
func Open(ctx context.Context, w project.Workspace) (*Tree, error) {
	scratch, remove, err := w.Project.Store.Scratch(ctx)
	if err != nil {
		return nil, err
	}
	t := &Tree{ctx: ctx, workspace: w, scratch: scratch, removeScratch: remove, emptyDirs: map[string]bool{}}
	t.startWatching()
	if err := t.Refresh(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close releases the view of any running task, and deletes the Tree's temporary files.
func (t *Tree) Close() {
	t.leaveRun()
	t.realDirs.Close()
	t.journal.Close()
	t.removeScratch()
}

// Root returns the project's path.
func (t *Tree) Root() string { return t.workspace.Project.Root }

// Layout returns where the project's git directories were when the Tree last checked.
func (t *Tree) Layout() gitdir.Layout { return t.guard.repo.Layout }

// Running reports whether a task was running when the Tree last checked.
func (t *Tree) Running() bool { return t.run != nil }

// Tick loads the view again if there is reason to think that it is out of date. The caller must call Tick regularly,
// even when nothing is read, or Changes lags behind, and the mounts of a run that has ended stay alive.
func (t *Tree) Tick() error {
	last := t.ticked
	t.ticked = t.workspace.Project.Store.Stamp()
	if t.ticked != t.stamp && t.ticked != last {
		t.expires = time.Time{}
		return t.Refresh()
	}
	if t.run == nil && time.Now().After(t.followUntil) {
		return nil
	}
	return t.Refresh()
}

// Reload loads the view again, however fresh it is. It is for the end of a command, after which Changes must miss
// nothing.
func (t *Tree) Reload() error {
	t.expires = time.Time{}
	err := t.Refresh()
	if t.run != nil {
		t.noteRealAgain()
		if t.run.hasMissedReal {
			t.noteAll()
		}
	}
	return err
}

// Refresh loads the view again if the journal has changed, or if the view has expired.
func (t *Tree) Refresh() error {
	if t.isJournalQuiet() && time.Now().Before(t.expires) {
		return nil
	}
	stamp := t.workspace.Project.Store.Stamp()
	if stamp == t.stamp && time.Now().Before(t.expires) {
		return nil
	}
	began := time.Now()
	t.expires = began // if loading fails, the next call must try again
	if t.guard.refresh(t.ctx, t.workspace.Project) {
		t.noteAll()
	}
	if err := t.loadView(); err != nil {
		return err
	}
	if t.run != nil && (stamp != t.stamp || began.Before(t.followUntil)) {
		t.noteRealAgain()
	}
	t.stamp = stamp
	// Where catching up is slow, reading must still get most of the time.
	t.expires = time.Now().Add(max(Freshness, min(2*time.Since(began), 3*Freshness)))
	return nil
}

func (t *Tree) loadView() (err error) {
	const tries = 5 // a run can end between being seen and being opened
	for range tries {
		h, running, failure := control.Current(t.ctx, t.workspace)
		if failure != nil {
			return failure
		}
		if !running {
			return t.showAtRest(h)
		}
		err = t.enterRun(h)
		if err == nil {
			return nil
		}
	}
	return err
}

func (t *Tree) showAtRest(h *store.Head) error {
	t.leaveRun()
	layers := t.workspace.Project.Store.Layers
	last := t.atRest
	request := h.With(h.Layers())
	recordedGround := request.Ground
	if last != nil && last.ground.IsSnapshot() && last.recordedGround.Same(recordedGround) && last.isStored(layers) {
		request.Ground = last.ground
	}
	if last != nil && slices.Equal(last.recorded, h.Layers()) && last.isStored(layers) {
		request.Stack = last.stack
		request.CatchUp = last.catchUp
		request.Git = last.git
	}
	result, err := session.CatchUpAside(t.ctx, t.workspace, request, t.scratch+"/memo")
	if err != nil {
		return err
	}
	next := &layered{recorded: h.Layers(), stack: result.Stack, catchUp: result.CatchUp, git: result.Git}
	next.recordedGround = recordedGround
	next.ground = result.Ground
	if last != nil && slices.Equal(last.mounted(), next.mounted()) {
		next.Tree = withParentDirs(t.Root(), last.Tree)
	} else if err := next.load(layers); err != nil {
		return err
	}
	t.show(next)
	return nil
}

// Stat returns the metadata of the file at path, or the zero Stat if there is none.
func (t *Tree) Stat(path string) (fsx.Stat, error) {
	if err := t.Refresh(); err != nil {
		return fsx.Stat{}, err
	}
	return t.Peek(path)
}

// Peek is Stat in the view as it was last loaded.
func (t *Tree) Peek(path string) (fsx.Stat, error) {
	if t.isForgottenDir(path) {
		return fsx.Stat{Mode: fsx.Dir | 0o755}, nil
	}
	return t.lstat(path)
}

// lstat returns the metadata that a path's source has. A guarded file is shown as read-only.
func (t *Tree) lstat(path string) (fsx.Stat, error) {
	source := t.source(path)
	st, err := source.Lstat(path)
	if st.IsRegular() && source != t.view {
		st.Mode &^= 0o222
	}
	return st, err
}

// Readlink returns the target of a link.
func (t *Tree) Readlink(path string) (string, error) {
	if err := t.Refresh(); err != nil {
		return "", err
	}
	return t.source(path).Readlink(path)
}

// List returns the files in a directory, with their metadata, sorted by name.
func (t *Tree) List(dir string) (children []fsx.Child, _ error) {
	if err := t.Refresh(); err != nil || t.isForgottenDir(dir) {
		return nil, err
	}
	names, err := t.source(dir).ReadDir(dir)
	if err != nil {
		return nil, err
	}
	realNames, _ := fsx.Disk.ReadDir(dir) // for the guarded files that a task has deleted
	names = slices.Concat(names, realNames)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		path := dir + "/" + name
		st, _ := t.lstat(path) // one entry that is out of reach must not hide the rest
		if st.Exists() {
			children = append(children, fsx.Child{Name: name, Stat: st})
		}
	}
	return children, nil
}

// NewScratch creates an empty temporary file in the state directory. The caller deletes it.
func (t *Tree) NewScratch() (file fsx.File, path string, err error) {
	path = t.scratch + "/" + overlay.NewID()
	file, err = fsx.Disk.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
	return file, path, err
}

// Sync makes all changes so far durable.
func (t *Tree) Sync() error {
	s := t.workspace.Project.Store
	if t.run != nil {
		return s.SyncNow()
	}
	if t.step != nil {
		t.step.isSynced = true
	}
	return s.Persist(t.ctx, t.workspace.Name)
}

// Space fills in the statistics of the filesystem on which changes are stored.
func (t *Tree) Space(space *syscall.Statfs_t) error { return syscall.Statfs(t.scratch, space) }
