//go:build linux

// Package inuse finds the files that some process has open for writing.
//
// Replacing such a file sends that process's later writes to a file that no
// longer has a name. The kernel refuses a read lease on it, which is a quick and
// exact test. /proc then gives the process a name, and is the only source where
// there are no leases: on network filesystems, and for other users' files.
package inuse

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

type answer int

const (
	free answer = iota
	busy
	unknown
)

// Writers returns, for each of the regular files that is open for writing, who has it.
func Writers(paths []string) map[string]string {
	answers := make([]answer, len(paths))
	_ = fsx.Parallel(len(paths), func(i int) error {
		answers[i] = askKernel(paths[i])
		return nil
	})
	found := map[string]string{}
	var visible map[fileID]string
	for i, path := range paths {
		if answers[i] == free {
			continue
		}
		if visible == nil {
			visible = visibleWriters()
		}
		if who := visible[identify(path)]; who != "" {
			found[path] = who
		} else if answers[i] == busy && askKernel(path) == busy {
			found[path] = "another process" // it has the file mapped, or is not ours to look at
		}
	}
	return found
}

func askKernel(path string) answer {
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return unknown
	}
	defer file.Close() // which ends the lease
	return askOf(file)
}

// IsOpenForWriting reports whether the kernel says so of a file that the caller has open for
// reading, and is about to close.
func IsOpenForWriting(file fsx.File) bool { return askOf(file) == busy }

func askOf(file fsx.File) answer {
	fd := fsx.Descriptor(file)
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	switch {
	case err == nil:
		return free
	case err == unix.EAGAIN && !isRemote(fd):
		return busy
	}
	return unknown
}

// isRemote reports whether a filesystem also refuses leases for reasons of its server's.
func isRemote(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	kind := uint32(fs.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}

type fileID struct{ device, inode uint64 }

// identify returns the zero fileID for anything but a regular file.
func identify(path string) fileID {
	var st unix.Statx_t
	// Without asking the server, which may be gone, of every file that any process has open.
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &st)
	if err != nil || !fsx.Mode(st.Mode).IsRegular() {
		return fileID{}
	}
	return fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}
}

// visibleWriters lists what the processes that we may look at have open for writing.
func visibleWriters() map[fileID]string {
	writers := map[fileID]string{}
	eachWriter(func(id fileID, pid, _ int) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		writers[id] = fmt.Sprintf("%s (process %d)", strings.TrimSpace(string(name)), pid)
	})
	return writers
}

// eachWriter visits the descriptors of those processes that are open for writing to a regular file.
func eachWriter(visit func(id fileID, pid, fd int)) {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		dir := "/proc/" + process.Name()
		descriptors, _ := os.ReadDir(dir + "/fd")
		for _, descriptor := range descriptors {
			// The link's own mode says how the file was opened.
			link, err := descriptor.Info()
			if err != nil || link.Mode()&0o200 == 0 {
				continue
			}
			fd, _ := strconv.Atoi(descriptor.Name())
			if id := identify(dir + "/fd/" + descriptor.Name()); id != (fileID{}) {
				visit(id, pid, fd)
			}
		}
	}
}
