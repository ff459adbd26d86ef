//go:build linux

package fsx

import (
	"errors"
	"io"
	"strings"

	"github.com/containerd/continuity/sysx"
	"golang.org/x/sys/unix"
)

// file is a File on Disk or in Roots. It holds a bare descriptor, because an os.File costs several more system calls to
// open and close.
type file struct {
	fd       int
	path     string
	pathOnly bool
}

func (f *file) ReadAt(p []byte, offset int64) (done int, _ error) {
	for done < len(p) {
		n, err := unix.Pread(f.fd, p[done:], offset+int64(done))
		switch {
		case err == unix.EINTR:
		case err != nil:
			return done, pathError("read", f.path, err)
		case n == 0:
			return done, io.EOF
		default:
			done += n
		}
	}
	return done, nil
}

func (f *file) WriteAt(p []byte, offset int64) (done int, _ error) {
	for done < len(p) {
		n, err := unix.Pwrite(f.fd, p[done:], offset+int64(done))
		if err != nil && err != unix.EINTR {
			return done, pathError("write", f.path, err)
		}
		done += max(n, 0)
	}
	return done, nil
}

func (f *file) NextData(offset int64) int64 {
	next, err := unix.Seek(f.fd, offset, unix.SEEK_DATA)
	switch err {
	case nil:
		return next
	case unix.ENXIO:
		return -1
	}
	return offset
}

func (f *file) Close() error { return pathError("close", f.path, unix.Close(f.fd)) }
func (f *file) Sync() error  { return pathError("sync", f.path, unix.Fsync(f.fd)) }

func (f *file) Truncate(size int64) error {
	return pathError("truncate", f.path, unix.Ftruncate(f.fd, size))
}

func (f *file) Stat() (Stat, error) {
	st, err := StatAt(f.fd, "")
	return st, pathError("stat", f.path, err)
}

// Xattrs returns the extended attributes that can be read.
func (f *file) Xattrs() map[string][]byte {
	if !f.pathOnly {
		if n, _ := unix.Flistxattr(f.fd, nil); n <= 0 {
			return nil
		}
	}
	names, _ := sysx.Listxattr(FdPath(f.fd))
	found := map[string][]byte{}
	for _, name := range names {
		if value, err := sysx.Getxattr(FdPath(f.fd), name); err == nil {
			found[name] = value
		}
	}
	return found
}

func (f *file) SetAttrs(a Attrs) error {
	// The order matters: chown clears the setuid bit, and setting an ACL rewrites the mode.
	if a.UID >= 0 || a.GID >= 0 {
		err := unix.Fchownat(f.fd, "", a.UID, a.GID, unix.AT_EMPTY_PATH)
		if err == unix.EPERM || err == unix.EINVAL {
			// Only root gives files away. The group may still be ours to set.
			_ = unix.Fchownat(f.fd, "", -1, a.GID, unix.AT_EMPTY_PATH)
		} else if err != nil {
			return pathError("chown", f.path, err)
		}
	}
	for name, value := range a.Xattrs {
		err := sysx.Setxattr(FdPath(f.fd), name, value, 0)
		refusedLabel := strings.HasPrefix(name, "security.") && (err == unix.EPERM || err == unix.EACCES)
		if err != nil && !errors.Is(err, unix.ENOTSUP) && !refusedLabel {
			return pathError("set "+name+" on", f.path, err)
		}
	}
	if a.Mtime != 0 {
		if err := f.setMtime(a.Mtime); err != nil {
			return pathError("set the time of", f.path, err)
		}
	}
	switch {
	case a.Mode.IsLink():
		return nil
	case f.pathOnly:
		return pathError("chmod", f.path, unix.Chmod(FdPath(f.fd), uint32(a.Mode.Perm())))
	}
	return pathError("chmod", f.path, unix.Fchmod(f.fd, uint32(a.Mode.Perm())))
}

func (f *file) setMtime(mtime int64) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(mtime)}
	// The way through /proc takes three times as long, but older kernels have no other.
	if unix.UtimesNanoAt(f.fd, "", times, unix.AT_EMPTY_PATH) == nil {
		return nil
	}
	return unix.UtimesNano(FdPath(f.fd), times)
}

// PathOf returns a path in /proc that leads to a file opened on Disk, for libraries that take only paths.
func PathOf(f File) string { return FdPath(Descriptor(f)) }

// Descriptor returns the file descriptor of a file opened on Disk.
func Descriptor(f File) int { return f.(*file).fd }

// Borrow returns a File for a descriptor that the caller has opened for reading. The caller still closes the
// descriptor.
func Borrow(fd int) File { return &file{fd: fd, path: FdPath(fd)} }

// CanClone reports whether a copy of the file at path, made in dir, could share the original's blocks (a reflink).
func CanClone(path, dir string) bool {
	from, err := Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer from.Close()
	to, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return false
	}
	defer unix.Close(to)
	return unix.IoctlFileClone(to, Descriptor(from)) == nil
}
