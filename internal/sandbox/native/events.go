//go:build linux

package native

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// watchers wakes the processes under gVisor that watch files, after ws has changed those files from outside. gVisor
// raises an event only for a call that is made inside it, so the keeper makes such calls. They must change no file on
// the host, or the change would count as the task's: see seccomp.MarkedSize.
//
// The task is running meanwhile, so a call can fail because the task has changed the path. Such failures are ignored,
// since the task's own change has raised events.
type watchers struct {
	waking sync.Mutex
	pinned sync.Map // for a path, a descriptor of the file that was there; see pin
	pins   atomic.Int32
}

// pin keeps open the watched files that the user has replaced. Once a path shows the new file, only this descriptor
// leads to the old file, on which the watch is and on which wake must raise its events.
func (w *watchers) pin(paths []string) {
	const mostPins = 500
	for _, path := range paths {
		if _, isPinned := w.pinned.Load(path); isPinned || w.pins.Load() == mostPins {
			continue
		}
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			w.pinned.Store(path, fd)
			w.pins.Add(1)
		}
	}
}

// unpin closes the pinned files in some directories. The caller holds w.waking.
func (w *watchers) unpin(dirs []string) {
	for path, fd := range w.pinned.Range {
		if fsx.WithinAny(path.(string), dirs) {
			w.pinned.Delete(path)
			w.pins.Add(-1)
			unix.Close(fd.(int))
		}
	}
}

// wake raises events for what is at each path now.
func (w *watchers) wake(paths []string) {
	w.waking.Lock()
	defer w.waking.Unlock()
	asMarkedOwner(func() {
		for _, path := range paths {
			raiseCreation(path)
		}
	})
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == unix.ENOENT {
			raiseRemoval(path)
		} else if err == nil {
			raiseModified(fd)
			unix.Close(fd)
		}
		if old, isPinned := w.pinned.Load(path); isPinned {
			raiseModified(old.(int))
		}
	}
}

// raiseCreation raises IN_CREATE for what is at path. A file that ws has replaced gets that event too, as it gets
// IN_MOVED_TO without gVisor. gVisor refuses the call while any process is looking at the path, so raiseCreation tries
// a few times. It raises nothing for a path that is open or watched already.
//
// gVisor records the caller as the owner of a file that it believes it has made, so the caller must be
// seccomp.MarkedOwner.
func raiseCreation(path string) {
	const tries = 3
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	if err != nil {
		return
	}
	for range tries {
		if fsx.Mode(st.Mode).IsDir() {
			err = unix.Mkdir(path, seccomp.MarkedMode)
		} else {
			err = unix.Mknod(path, unix.S_IFREG|seccomp.MarkedMode, 0)
		}
		if err != unix.EEXIST {
			return
		}
	}
}

func raiseModified(fd int) {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
		return // gVisor would clear those bits
	}
	if fsx.Mode(st.Mode).IsRegular() {
		if writer, err := unix.Open(fsx.FdPath(fd), unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
			_ = unix.Ftruncate(writer, seccomp.MarkedSize)
			unix.Close(writer) // which raises IN_CLOSE_WRITE
		}
	}
	_ = unix.Chown(fsx.FdPath(fd), seccomp.MarkedOwner, -1)
}

// raiseRemoval makes a socket's node at path, which gVisor keeps in its memory, and takes the node away again. The node
// is renamed before it is deleted, because the task may have put a file in its place.
func raiseRemoval(path string) {
	if unix.Mknod(path, unix.S_IFSOCK, 0) != nil {
		return
	}
	aside := fmt.Sprintf("%s/.ws-%016x~", fsx.Parent(path), rand.Uint64())
	var st unix.Stat_t
	if unix.Rename(path, aside) != nil || unix.Lstat(aside, &st) != nil {
		return
	}
	if st.Mode == unix.S_IFSOCK {
		_ = unix.Unlink(aside)
	} else {
		_ = unix.Rename(aside, path)
	}
}
