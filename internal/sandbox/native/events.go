//go:build linux

package native

import (
	"sync"
	"time"
	"unsafe"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// watchers wakes the processes under gVisor that watch files, after ws has changed those files from outside. gVisor
// raises an event only for a call that is made inside it, so the keeper makes such calls. They must change no file on
// the host, or the change would count as the task's: see seccomp.MarkedSize, and announce.go for deletions. Nor may
// they make a file in gVisor's memory, which the task would see.
//
// The task is running meanwhile, so a call can fail because the task has changed the path. Such failures are ignored,
// since the task's own change has raised events.
type watchers struct {
	releasing sync.Mutex

	pinning sync.Mutex
	pinned  map[string]int // for a path, a descriptor of the file that was there; see pin
}

// pin keeps open the watched files that the user has replaced. Once a path shows the new file, only this descriptor
// leads to the old file, on which the watch is and on which wake must raise its events.
func (w *watchers) pin(paths []string) {
	const mostPins = 500
	w.pinning.Lock()
	defer w.pinning.Unlock()
	for _, path := range paths {
		if _, isPinned := w.pinned[path]; isPinned || len(w.pinned) == mostPins {
			continue
		}
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			w.pinned[path] = fd
		}
	}
}

// unpin closes the pinned files in some directories.
func (w *watchers) unpin(dirs []string) {
	w.pinning.Lock()
	defer w.pinning.Unlock()
	for path, fd := range w.pinned {
		if fsx.WithinAny(path, dirs) {
			delete(w.pinned, path)
			unix.Close(fd)
		}
	}
}

// wake raises events for what is at a path now.
func (w *watchers) wake(r wakeRequest) {
	var st unix.Stat_t
	err := unix.Lstat(r.Path, &st)
	mode := fsx.Mode(st.Mode)
	switch {
	case err == unix.ENOENT && r.IsGuarded:
		raiseRemoval(r.Path)
	case mode.IsRegular() || mode.IsDir() || mode.IsLink(): // a FIFO or a socket is the task's
		asMarkedOwner(func() { raiseCreation(r.Path, mode) })
		// By name: gVisor opens a descriptor's file again by its old name, where the task may have put another file.
		raiseWrite(r.Path, unix.O_NOFOLLOW, mode)
		raiseAttributes(r.Path, unix.AT_SYMLINK_NOFOLLOW, mode)
	}
	w.wakePinned(r.Path)
}

// wakePinned raises events on the file that used to be at path, if that is pinned.
func (w *watchers) wakePinned(path string) {
	w.pinning.Lock()
	defer w.pinning.Unlock()
	var st unix.Stat_t
	fd, isPinned := w.pinned[path]
	if !isPinned || unix.Fstat(fd, &st) != nil {
		return
	}
	// Opening the old file for writing would give its readers the content of the new file, in the middle of the old.
	if !countProcesses(commandsProcesses()).hasOpen(path + deletedSuffix) {
		raiseWrite(fsx.FdPath(fd), 0, fsx.Mode(st.Mode))
	}
	raiseAttributes(fsx.FdPath(fd), 0, fsx.Mode(st.Mode))
}

// raiseCreation raises IN_CREATE for what is at path. A file that ws has replaced gets that event too, as it gets
// IN_MOVED_TO without gVisor. gVisor refuses the call while any process is looking at the path, so raiseCreation tries
// a few times. It raises nothing for a path that is open or watched already.
//
// gVisor records the caller as the owner of a file that it believes it has made, so the caller must be
// seccomp.MarkedOwner.
func raiseCreation(path string, mode fsx.Mode) {
	const tries = 3
	var err error
	for range tries {
		if mode.IsDir() {
			err = unix.Mkdir(path, seccomp.MarkedMode)
		} else {
			err = unix.Mknod(path, unix.S_IFREG|seccomp.MarkedMode, 0)
		}
		if err != unix.EEXIST {
			return
		}
	}
}

// setID are the bits of a mode that gVisor would really clear, if it were asked to change the size or the owner.
const setID = unix.S_ISUID | unix.S_ISGID

// raiseWrite raises IN_MODIFY and IN_CLOSE_WRITE.
func raiseWrite(path string, flags int, mode fsx.Mode) {
	if !mode.IsRegular() || mode&setID != 0 {
		return
	}
	if writer, err := unix.Open(path, flags|unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Ftruncate(writer, seccomp.MarkedSize)
		unix.Close(writer)
	}
}

// raiseAttributes raises IN_ATTRIB.
func raiseAttributes(path string, flags int, mode fsx.Mode) {
	if mode&setID == 0 {
		_ = unix.Fchownat(unix.AT_FDCWD, path, seccomp.MarkedOwner, -1, flags)
	}
}

// raiseRemoval raises IN_DELETE by deleting a path that is gone already. If the task has made a file there meanwhile,
// init has gVisor repeat the call without end; see guardedPath. gVisor reads the call's argument again each time, so
// emptying that argument ends the call.
func raiseRemoval(path string) {
	argument := append([]byte(path), 0)
	returned := make(chan struct{})
	defer close(returned)
	go func() {
		for argument[0] != 0 {
			select {
			case <-returned:
				return
			case <-time.After(time.Millisecond):
			}
			if unix.Lstat(path, new(unix.Stat_t)) != unix.ENOENT {
				argument[0] = 0
			}
		}
	}()
	const anyDir = 0 // the path is absolute
	_, _, _ = unix.Syscall(unix.SYS_UNLINKAT, anyDir, uintptr(unsafe.Pointer(&argument[0])), 0)
}
