//go:build linux

// Package rawfd has helpers for file descriptors that are kept as plain numbers.
//
// The sandbox's packages avoid os.File for descriptors that other processes share. An os.File closes its descriptor
// when it is garbage collected, and its Fd method can make the file blocking for every process that shares it.
package rawfd

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Close closes each of the descriptors.
func Close(fds ...int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// Of returns a file's descriptor, or -1 if the file is closed. Unlike File.Fd, it does not make the file blocking.
func Of(f *os.File) (n int) {
	n = -1
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n = int(fd) })
	}
	return n
}

// OpenDir opens the directory at the path rel beneath dir. It follows no symbolic link and crosses no mount, so a task
// that changes the tree meanwhile can't lead it out of dir.
func OpenDir(dir int, rel string) (int, error) {
	return unix.Openat2(dir, rel, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
}

// Borrowed is an io.Reader and an io.Writer for a descriptor that somebody else will close.
type Borrowed int

// Read makes one read(2) call.
func (b Borrowed) Read(p []byte) (int, error) {
	n, err := unix.Read(int(b), p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

// Write makes one write(2) call.
func (b Borrowed) Write(p []byte) (int, error) {
	n, err := unix.Write(int(b), p)
	return max(n, 0), err
}
