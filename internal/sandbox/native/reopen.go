//go:build linux

package native

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// gVisor knows a file, and its locks, by the inode number that it found when it looked the file up. The first write
// changes that number if the file is in a lower layer and has several names, as the files of merged layers do. So init
// copies such a file up before gVisor opens it for writing, and has gVisor start the open again.
//
// Any number of other opens can have looked the file up before the copy too, and init can't tell those from the opens
// that have started again. But gVisor keeps a descriptor on the host for as long as it uses a lookup. So init restarts
// every open of the file, until gVisor has closed the descriptors that it had at the time of the copy.

// mostRestarts bounds the restarts for one file. A lookup that belongs to a watch or a reader, and not to an open that
// is under way, may never be closed.
const mostRestarts = 200

// staleLookups are gVisor's lookups of one file from before the file was copied up.
type staleLookups struct {
	kernel   int         // the pid of gVisor's kernel
	copies   map[int]int // for each of the kernel's descriptors, init's duplicate; -1 if init could get none
	restarts int
}

// BeforeOpen has gVisor repeat an open for writing, as long as it may be opening the file under its old inode number.
func (in *initProcess) BeforeOpen(file seccomp.Argument) seccomp.Outcome {
	onHost := file.Path()
	path := in.inView(onHost)
	lookups := func() *staleLookups { return findLookups(processOf(file.PID), onHost) }
	carried, isCarrying := in.carrying[path]
	if !isCarrying && in.stale[path] == nil && in.view.IsLinkedLower(path) && lookups().hadReader() {
		carried = make(chan bool, 1)
		in.carrying[path] = carried
		go func() { carried <- in.carryLock(in.asNamed(onHost)) }()
		return seccomp.Repeated
	}
	if isCarrying && len(carried) == 0 {
		return seccomp.Repeated
	}
	delete(in.carrying, path)
	if in.view.CopyUpIfLinked(path) || isCarrying {
		in.stale[path].close()
		in.stale[path] = lookups()
	} else if !in.mayBeStale(path) {
		return seccomp.CarriedOut
	}
	if isCarrying && <-carried {
		return seccomp.Busy // the caller may be one of two that believe they have the lock
	}
	return seccomp.Repeated
}

// mayBeStale reports whether one more open of a file that has been copied up is to be restarted.
func (in *initProcess) mayBeStale(path string) bool {
	stale := in.stale[path]
	if stale == nil {
		return false
	}
	stale.restarts++
	if stale.restarts < mostRestarts && stale.areInUse() {
		return true
	}
	stale.close()
	delete(in.stale, path)
	return false
}

// processOf returns the pid of a thread's process, or 0 if the thread has ended.
func processOf(thread int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, rest, _ := strings.Cut(string(status), "\nTgid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(number)
	return pid
}

func findLookups(kernel int, path string) *staleLookups {
	s := &staleLookups{kernel: kernel, copies: map[int]int{}}
	process, _ := unix.PidfdOpen(kernel, 0) // without it there are no duplicates, and mostRestarts decides
	defer unix.Close(process)
	descriptors := fmt.Sprintf("/proc/%d/fd", kernel)
	for _, fd := range proc.Numbered(descriptors) {
		if target, _ := os.Readlink(fmt.Sprint(descriptors, "/", fd)); target == path {
			s.copies[fd], _ = unix.PidfdGetfd(process, fd, 0)
		}
	}
	return s
}

// areInUse reports whether gVisor may still have one of the descriptors. A number alone would not tell, since the next
// lookup gets the same number.
func (s *staleLookups) areInUse() bool {
	const compareFiles, isSame = 0, 0 // KCMP_FILE, and a result of kcmp(2)
	for fd, own := range s.copies {
		order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(s.kernel), uintptr(os.Getpid()), compareFiles,
			uintptr(fd), uintptr(own), 0)
		isClosed := slices.Contains([]unix.Errno{unix.EBADF, unix.ESRCH}, errno) || errno == 0 && order != isSame
		if own < 0 || !isClosed {
			return true
		}
	}
	return false
}

// hadReader closes s, and reports whether a process had the file open. gVisor makes a mere lookup without blocking.
func (s *staleLookups) hadReader() bool {
	defer s.close()
	for _, own := range s.copies {
		if flags, err := unix.FcntlInt(uintptr(own), unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK == 0 {
			return true
		}
	}
	return false
}

// close closes init's duplicates. s may be nil.
func (s *staleLookups) close() {
	if s == nil {
		return
	}
	for _, own := range s.copies {
		unix.Close(own)
	}
}
