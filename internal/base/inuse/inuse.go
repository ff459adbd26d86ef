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

// Writers returns, for each of the regular files that is open for writing, who has it.
func Writers(paths []string) map[string]string {
	busy, known := make([]bool, len(paths)), make([]bool, len(paths))
	_ = fsx.Parallel(len(paths), func(i int) error {
		busy[i], known[i] = askKernel(paths[i])
		return nil
	})
	found := map[string]string{}
	var visible map[fileID]string
	for i, path := range paths {
		if known[i] && !busy[i] {
			continue
		}
		if visible == nil {
			visible = visibleWriters()
		}
		if who := visible[identify(path)]; who != "" {
			found[path] = who
		} else if stillBusy, _ := askKernel(path); busy[i] && stillBusy {
			found[path] = "another process" // it has the file mapped, or is not ours to look at
		}
	}
	return found
}

// askKernel is fsx.HasWriter for a path.
func askKernel(path string) (busy, known bool) {
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return false, false
	}
	defer file.Close() // which ends the lease
	return fsx.HasWriter(fsx.Descriptor(file))
}

// IsOpenForWriting reports whether the kernel knows of a process that has the file open for writing. The caller has
// opened the file for reading, and must close it at once, since the test leaves a lease that blocks new writers.
func IsOpenForWriting(file fsx.File) bool {
	busy, _ := fsx.HasWriter(fsx.Descriptor(file))
	return busy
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
