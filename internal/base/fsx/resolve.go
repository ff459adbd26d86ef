//go:build linux

package fsx

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// opener opens a path with open(2) flags, and returns the descriptor.
type opener func(path string, flags int) (int, error)

// open opens path without following any symbolic link. It resolves a path longer than PATH_MAX in pieces.
func open(path string, flags int) (int, error) {
	dir := unix.AT_FDCWD
	for len(path) >= unix.PathMax {
		cut := strings.LastIndexByte(path[:unix.PathMax-1], '/')
		if cut <= 0 {
			closeDir(dir)
			return -1, unix.ENAMETOOLONG
		}
		next, err := openAt(dir, path[:cut], unix.O_PATH|unix.O_DIRECTORY, 0)
		closeDir(dir)
		if err != nil {
			return -1, err
		}
		dir = next
		path = path[cut+1:]
	}
	defer closeDir(dir)
	return openAt(dir, path, flags, 0)
}

func openAt(dir int, path string, flags int, resolve uint64) (int, error) {
	resolve |= unix.RESOLVE_NO_SYMLINKS
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW), Resolve: resolve}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	for {
		if fd, err := unix.Openat2(dir, path, &how); err != unix.EINTR {
			return fd, err
		}
	}
}

// openToRead is like open, but can also open the user's own files whose mode forbids reading.
func openToRead(path string, flags int) (int, error) {
	fd, err := open(path, flags)
	if err == unix.EACCES {
		return openUnreadable(path, flags)
	}
	return fd, err
}

func closeDir(fd int) {
	if fd != unix.AT_FDCWD {
		unix.Close(fd)
	}
}

// inParent opens path's parent directory, and calls do with that descriptor and path's last component.
func inParent(open opener, op, path string, do func(dir int, name string) error) error {
	dir, err := open(Parent(path), unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		err = do(dir, Base(path))
		unix.Close(dir)
	}
	return pathError(op, path, err)
}

// FdPath returns a path in /proc that leads to an open descriptor, for calls that take only paths.
func FdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// StatAt describes an entry of an open directory. If name is "", it describes the descriptor dir itself.
func StatAt(dir int, name string) (Stat, error) {
	var x unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH|unix.AT_NO_AUTOMOUNT,
		unix.STATX_BASIC_STATS|unix.STATX_BTIME|unix.STATX_MNT_ID, &x)
	if err != nil {
		return Stat{}, err
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return Stat{
		Mode:   Mode(x.Mode),
		UID:    x.Uid,
		GID:    x.Gid,
		Links:  x.Nlink,
		Ino:    x.Ino,
		Device: unix.Mkdev(x.Rdev_major, x.Rdev_minor),
		Size:   int64(x.Size),
		Used:   int64(x.Blocks) * 512,
		Mtime:  nanos(x.Mtime),
		Ctime:  nanos(x.Ctime),
		Btime:  nanos(x.Btime),
		Volume: Volume{x.Mnt_id, unix.Mkdev(x.Dev_major, x.Dev_minor)},
	}, nil
}

// MountID identifies the mount that path is on. Since Linux 6.8, no later mount gets the same ID.
func MountID(path string) uint64 {
	var x unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID_UNIQUE, &x)
	return x.Mnt_id
}
