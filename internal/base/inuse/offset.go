//go:build linux

package inuse

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// MoveEnd keeps a file's writers at its end when ws changes its size from old to new. The writers must be paused. Each
// of their descriptors whose offset is at the old end, or past the new end, is moved to the new end.
func MoveEnd(file fsx.File, old, new int64) (err error) {
	type position struct {
		fd     int
		offset int64
	}
	var all []position // all are read first, since several descriptors can share one offset
	wanted := identify(fsx.PathOf(file))
	eachWriter(func(id fileID, pid, fd int) {
		if id != wanted || appends(pid, fd) {
			return
		}
		own, failure := borrow(pid, fd)
		if failure != nil {
			err = fmt.Errorf("process %d can't be reached: %w", pid, failure)
			return
		}
		offset, _ := unix.Seek(own, 0, io.SeekCurrent) // it is a regular file
		all = append(all, position{own, offset})
	})
	for _, p := range all {
		if err == nil && (p.offset == old || p.offset > new) {
			_, err = unix.Seek(p.fd, new, io.SeekStart)
		}
		unix.Close(p.fd)
	}
	return err
}

// appends reports whether a descriptor of another process always writes at the end.
func appends(pid, fd int) bool {
	info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%d", pid, fd)) // if this fails, borrow reports why
	var offset, flags int64
	_, _ = fmt.Sscanf(string(info), "pos: %d\nflags: %o", &offset, &flags)
	return flags&unix.O_APPEND != 0
}

// borrow duplicates a descriptor of another process. The duplicate shares the original's offset.
func borrow(pid, fd int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}
