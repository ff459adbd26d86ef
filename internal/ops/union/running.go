package union

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/state/store"
)

// run is the view of a running task, which the Tree has open for reading.
type run struct {
	id      string
	roots   *fsx.Roots
	readers map[*Reader]bool
	began   int64       // in nanoseconds since 1970
	dirs    *watch.Dirs // nil if inotify can't be used

	// These are for noteRealAgain.
	real          watch.Changes   // the real paths that have changed during the run
	watched       map[string]bool // the directories that have had a watch during the run
	hasMissedReal bool            // real may be incomplete
}

func (t *Tree) enterRun(h *store.Head) error {
	if t.run != nil && t.run.id == h.Run.ID {
		return nil
	}
	roots, err := control.OpenView(t.workspace, h)
	if err != nil {
		return err
	}
	t.leaveRun()
	t.run = &run{id: h.Run.ID, roots: roots, readers: map[*Reader]bool{}, began: h.Run.Start}
	t.run.real = watch.Changes{}
	t.run.watched = map[string]bool{}
	t.run.dirs, _ = watch.OpenDirs(t.signal) // without it, Watch returns false
	t.view = roots
	t.noteAll()
	return nil
}

func (t *Tree) leaveRun() {
	if t.run == nil {
		return
	}
	for reader := range t.run.readers {
		_ = t.moveOut(reader) // the old file still reads, and holds the run's mount only until it is closed
		reader.run = nil
	}
	t.run.dirs.Close()
	t.run.roots.Close()
	t.run = nil
	t.expires = time.Time{}
}

// taskEditor makes changes in the view of a running task, while the task is paused.
type taskEditor struct{ *fsx.Roots }

// write replaces the content of a file in place, so that a task which has the file open sees the change.
func (e taskEditor) write(path string, content Content) error {
	from, err := fsx.Disk.Open(content.File, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer from.Close()
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC
	write := copyContent
	if st, _ := e.Lstat(path); content.Appended > 0 && st.IsRegular() {
		flags = unix.O_WRONLY
		write = content.appendTo
	}
	to, err := e.Open(path, flags)
	if errors.Is(err, unix.EACCES) && e.Chmod(path, 0o600) == nil {
		to, err = e.Open(path, flags) // its writer opened it before it became read-only
	}
	if err != nil {
		return err
	}
	err = write(to, from)
	if err == nil {
		err = setOwnAttrs(to, content.Mode, content.Mtime)
	}
	return errors.Join(err, to.Close())
}

// appendTo copies the last c.Appended bytes of from, which is c.File, to the end of the file to.
func (c Content) appendTo(to, from fsx.File) error {
	source, sourceErr := from.Stat()
	target, targetErr := to.Stat()
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	appended := io.NewSectionReader(from, source.Size-c.Appended, c.Appended)
	_, err := io.Copy(io.NewOffsetWriter(to, target.Size), appended)
	return err
}

func setOwnAttrs(file fsx.File, mode fsx.Mode, mtime int64) error {
	return file.SetAttrs(fsx.Attrs{Mode: mode, UID: -1, GID: -1, Mtime: mtime})
}

func (e taskEditor) make(path string, mode fsx.Mode, link string) error {
	if err := e.Make(path, mode, link, 0); err != nil {
		return err
	}
	return e.Chmod(path, mode)
}

func (e taskEditor) remove(path string) error { return e.Remove(path) }

func (e taskEditor) setAttrs(path string, mode fsx.Mode, mtime int64) error {
	file, err := e.Open(path, fsx.PathOnly)
	if err != nil {
		return err
	}
	defer file.Close()
	return setOwnAttrs(file, mode, mtime)
}

func (e taskEditor) rename(from, to string) error {
	failure := e.Rename(from, to, 0)
	if !errors.Is(failure, unix.EXDEV) {
		return failure
	}
	// A rootless overlay can't rename a directory of its lower layers, but it can rename each file in that directory.
	st, err := e.Lstat(from)
	if err != nil || !st.IsDir() {
		return failure
	}
	names, err := e.ReadDir(from)
	if err != nil {
		return err
	}
	if err := fsx.MkdirAll(e.Roots, to); err != nil {
		return err
	}
	if err := e.Chmod(from, st.Mode|0o700); err != nil {
		return err
	}
	for _, name := range names {
		if err := e.rename(from+"/"+name, to+"/"+name); err != nil {
			return err
		}
	}
	return errors.Join(e.setAttrs(to, st.Mode, st.Mtime), e.Remove(from))
}
