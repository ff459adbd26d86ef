//go:build linux

package union

import (
	"errors"
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/overlay"
)

// A caller may remember what it has read from a directory for which Watch returns true, because Changes reports each
// path there whose file may have changed since. Changes has three sources: inotify on the real directory, inotify on a
// running task's view of that directory, and a comparison of each view with the one before it.

func (t *Tree) startWatching() {
	t.watched = map[string]bool{}
	t.changes = watch.Changes{}
	t.wake = make(chan struct{}, 1)
	t.realDirs, _ = watch.OpenDirs(t.signal) // without it, Watch returns false
	journal, _ := watch.OpenDirs(func() {})
	if addWatch(journal, realFiles{fsx.Disk}, t.workspace.Project.Store.JournalDir()) {
		t.journal = journal
	} else {
		journal.Close()
	}
}

// isJournalQuiet reports whether the journal is known to be as it was at the last call. That takes one system call,
// where the journal's stamp would be a quarter of the cost of opening a file.
func (t *Tree) isJournalQuiet() bool {
	changes := watch.Changes{}
	return t.journal != nil && t.journal.Collect(changes) && len(changes) == 0
}

// Wake has a value whenever Changes may have something to return.
func (t *Tree) Wake() <-chan struct{} { return t.wake }

func (t *Tree) signal() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Watch makes Changes report the files in dir from now on, and reports whether that is possible. After Changes has
// reported dir or a directory above it with everything beneath, the caller must call Watch again.
func (t *Tree) Watch(dir string) bool {
	isWatched, isKnown := t.watched[dir]
	if isKnown {
		return isWatched
	}
	isTop := dir == t.Root() || !fsx.WithinAny(fsx.Parent(dir), t.guard.roots)
	isWatched = (isTop || t.Watch(fsx.Parent(dir))) && addWatch(t.realDirs, realFiles{fsx.Disk}, dir)
	if t.run != nil {
		isWatched = isWatched && addWatch(t.run.dirs, t.run.roots, dir)
		t.run.noteWatched(dir)
	}
	t.watched[dir] = isWatched
	return isWatched
}

// noteWatched notes whether the names in a real directory have changed between the run's start and its first watch.
func (r *run) noteWatched(dir string) {
	if !r.watched[dir] && fsx.Probe(dir).Ctime >= r.began-int64(fsx.LongestClockLag) {
		r.hasMissedReal = true
	}
	r.watched[dir] = true
}

func addWatch(dirs *watch.Dirs, source files, dir string) bool {
	if dirs == nil {
		return false
	}
	file, err := source.Open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		// If there is no such directory, the watch on the parent reports its arrival.
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
	}
	defer file.Close()
	return dirs.Add(dir, file)
}

// MayChangeUnseen reports whether the file at path, whose metadata is st, has a second name through which it can be
// written. A watch on the file's directory does not hear of such a write.
func (t *Tree) MayChangeUnseen(path string, st fsx.Stat) bool {
	if st.IsDir() || st.Links <= 1 {
		return false
	}
	// Layers share their files by links too, but never change them.
	return fsx.Probe(path).Links > 1 || t.run != nil && st.Ctime >= t.run.began
}

// Changes returns the paths that may have changed since the last call. It does not load the view again; see Tick.
func (t *Tree) Changes() watch.Changes {
	real := watch.Changes{}
	if t.realDirs != nil && !t.realDirs.Collect(real) {
		t.noteAll()
		t.Doubt()
		if t.run != nil {
			t.run.hasMissedReal = true
		}
	}
	if len(real) > 0 {
		t.followUntil = time.Now().Add(guardLife + 3*Freshness)
	}
	for path, isDeep := range real {
		t.changes.Add(path, isDeep)
		if t.run != nil {
			t.run.real.Add(path, isDeep)
		}
	}
	if t.run != nil && t.run.dirs != nil && !t.run.dirs.Collect(t.changes) {
		t.noteAll()
	}
	changes := t.changes
	t.changes = watch.Changes{}
	for path, isDeep := range changes {
		if fsx.Base(path) == "HEAD" && isDeep {
			changes.Add(fsx.Parent(path), true) // which of its neighbours are guarded depends on it
		}
	}
	for path, isDeep := range changes {
		if _, isKnown := t.watched[path]; isKnown && isDeep {
			maps.DeleteFunc(t.watched, func(dir string, _ bool) bool { return fsx.Within(dir, path) })
		}
	}
	return changes
}

// Doubt makes the Tree set its watches and load its view again, in case something has changed that no watch reports.
func (t *Tree) Doubt() {
	clear(t.watched)
	t.followUntil = time.Now().Add(guardLife)
}

// noteAll notes that any file may have changed.
func (t *Tree) noteAll() {
	t.changes.Add(t.Root(), true)
	clear(t.watched)
	t.signal()
}

// noteRealAgain reports once more the real paths that have changed during the run. The task's overlay shows such a
// change only after ws has made the overlay forget its cached names, and that raises no event. A directory may then
// also have a new inode, which needs a new watch.
func (t *Tree) noteRealAgain() {
	for path, isDeep := range t.run.real {
		t.changes.Add(path, isDeep)
		t.signal()
	}
}

// show makes the workspace at rest the view, and notes how it differs from the last view.
func (t *Tree) show(next *layered) {
	last, wasAtRest := t.view.(*layered)
	t.atRest = next
	t.view = next
	if !wasAtRest || last.Floor(t.Root()) != next.Floor(t.Root()) {
		t.noteAll()
		return
	}
	noteDifferences(last.Entries, next.Entries, t.changes)
	if len(t.changes) > 0 {
		t.signal()
	}
}

// noteDifferences adds to changes each path for which two sorted lists of entries show different files.
func noteDifferences(old, new []overlay.Entry, changes watch.Changes) {
	for len(old) > 0 || len(new) > 0 {
		switch {
		case len(old) > 0 && len(new) > 0 && old[0].Path == new[0].Path:
			was, is := &old[0], &new[0]
			isDeep := hidesFloor(was) != hidesFloor(is) || was.After.Mode.Type() != is.After.Mode.Type()
			if isDeep || was.After.Mode != is.After.Mode || was.After.Source.Dir != is.After.Source.Dir {
				changes.Add(is.Path, isDeep)
			}
			old, new = old[1:], new[1:]
		case len(new) == 0 || len(old) > 0 && fsx.Compare(old[0].Path, new[0].Path) < 0:
			changes.Add(old[0].Path, hidesFloor(&old[0]))
			old = old[1:]
		default:
			changes.Add(new[0].Path, hidesFloor(&new[0]))
			new = new[1:]
		}
	}
}

// hidesFloor reports whether an entry keeps the real files beneath its path from showing.
func hidesFloor(e *overlay.Entry) bool { return e.Flags&overlay.Opaque != 0 || !e.After.Mode.IsDir() }
