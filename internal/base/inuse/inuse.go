//go:build linux

// Package inuse finds the files that some process has open for writing.
//
// If ws replaced such a file, the process's later writes would go to a file that has no name, and be lost. The kernel
// refuses a read lease on a file that has a writer, which is a quick and exact test. /proc then supplies the writer's
// name. /proc is also the only source where leases don't work: on network file systems, and for other users' files.
package inuse

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// Writers finds which of the regular files at paths are open for writing. It maps each such path to a description of
// the writer, such as "sqlite3 (process 42)".
func Writers(paths []string) map[string]string { return WritersReading(paths, nil) }

// WritersReading is Writers for a caller that would otherwise open the same files again. It calls read, from several
// goroutines, with each file that it can open and the index of that file's path.
func WritersReading(paths []string, read func(i int, file io.ReaderAt)) map[string]string {
	busy, known := make([]bool, len(paths)), make([]bool, len(paths))
	_ = fsx.Parallel(len(paths), func(i int) error {
		file, err := fsx.Disk.Open(paths[i], unix.O_RDONLY)
		if err != nil {
			return nil
		}
		defer file.Close() // which ends the lease
		if read != nil {
			read(i, file)
		}
		busy[i], known[i] = fsx.HasWriter(fsx.Descriptor(file))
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
		} else if busy[i] && hasWriter(path) {
			found[path] = "another process" // it has the file mapped, or /proc hides it from us
		}
	}
	return found
}

// hasWriter reports whether the kernel knows of a process that has the file at path open for writing.
func hasWriter(path string) bool {
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close() // which ends the lease
	return IsOpenForWriting(file)
}

// IsOpenForWriting reports whether the kernel knows of a process that has the file open for writing. The caller has
// opened the file for reading, and must close it at once, since the test leaves a lease that blocks new writers.
func IsOpenForWriting(file fsx.File) bool {
	busy, _ := fsx.HasWriter(fsx.Descriptor(file))
	return busy
}

// IsOpenElsewhere reports whether the kernel knows of another opening of the file, even for reading. The caller must
// close the file at once, as after IsOpenForWriting.
func IsOpenElsewhere(file fsx.File) bool {
	_, err := unix.FcntlInt(uintptr(fsx.Descriptor(file)), unix.F_SETLEASE, unix.F_WRLCK)
	return err == unix.EAGAIN
}

type fileID struct{ device, inode uint64 }

// identify returns the zero fileID for anything but a regular file.
func identify(path string) fileID {
	var st unix.Statx_t
	// This runs for every file that any process has open, so it must not wait for a server that may be gone.
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &st)
	if err != nil || !fsx.Mode(st.Mode).IsRegular() {
		return fileID{}
	}
	return fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}
}

// visibleWriters maps each file that is open for writing to its writer, for the processes that /proc lets us see.
func visibleWriters() map[fileID]string {
	writers := map[fileID]string{}
	eachWriter(func(id fileID, pid, _ int) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		writers[id] = fmt.Sprintf("%s (process %d)", strings.TrimSpace(string(name)), pid)
	})
	return writers
}

// eachWriter visits each descriptor that a visible process has open for writing to a regular file.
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
