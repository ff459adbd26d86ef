//go:build unix

package fsx

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/proc"
	"golang.org/x/sys/unix"
)

// Lock is a lock between processes, held on a file.
//
// The lock itself is a flock(2), which every version of ws takes, and whose holder /proc/locks names. A flock can be
// tested only by taking it. So each holder also sets a marker: a shared open file description (OFD) lock on the file's
// first byte, which Held can ask about.
//
// The flock and the marker both belong to the open file, not to the process. A process that inherits Fd, or receives it
// over a socket, holds both, and the kernel drops both when the last such descriptor is closed.
type Lock struct{ Fd int }

// Hold says whether a Lock is held together with other holders, or alone.
type Hold int

const (
	Shared    Hold = unix.LOCK_SH // any number of holders
	Exclusive Hold = unix.LOCK_EX // one holder
)

// OpenLock opens the lock file at path, and creates the file if it is missing. OpenLock does not take the lock. The
// caller should take it or close it soon, since Held counts an open lock file as held.
func OpenLock(path string) (*Lock, error) {
	fd, err := open(path, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &Lock{fd}, nil
}

// Try takes the lock exclusively if nobody holds it, and reports whether it did.
func (l *Lock) Try() bool { return l.take(unix.LOCK_EX|unix.LOCK_NB) == nil }

// Share takes the lock as Shared. It blocks while another process holds the lock exclusively.
func (l *Lock) Share() error { return l.take(unix.LOCK_SH) }

// Deleted reports whether the lock's file has been deleted, in which case holding the lock keeps nobody out.
func (l *Lock) Deleted() bool {
	var st unix.Stat_t
	return unix.Fstat(l.Fd, &st) == nil && st.Nlink == 0
}

// Wait takes the lock, and calls meanwhile twice a second while it waits. It gives up if ctx ends or meanwhile fails.
// After any error Wait closes the lock, and the caller must not.
func (l *Lock) Wait(ctx context.Context, how Hold, meanwhile func() error) error {
	if err := l.take(int(how) | unix.LOCK_NB); err == nil {
		return nil
	}
	taken := make(chan error, 1)
	go func() { taken <- l.take(int(how)) }()
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	var err error
	for err == nil {
		select {
		case err := <-taken:
			if err != nil {
				l.Close()
			}
			return err
		case <-ticker.C:
			err = meanwhile()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	go func() {
		<-taken // the call can't be interrupted
		l.Release()
	}()
	return err
}

// SuspendedHolder returns the ID of a process that took the lock and is stopped, as by Ctrl-Z. It returns 0 if there is
// none.
func (l *Lock) SuspendedHolder() int {
	var st unix.Stat_t
	if unix.Fstat(l.Fd, &st) != nil {
		return 0
	}
	table, _ := os.ReadFile("/proc/locks")
	for line := range strings.Lines(string(table)) {
		// 1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || !strings.HasSuffix(fields[5], fmt.Sprint(":", st.Ino)) {
			continue
		}
		if pid, _ := strconv.Atoi(fields[4]); proc.ThreadState(pid) == proc.Stopped {
			return pid
		}
	}
	return 0
}

// take calls flock(2), and sets the marker if that succeeds.
func (l *Lock) take(how int) error {
	err := unix.Flock(l.Fd, how)
	for err == unix.EINTR {
		err = unix.Flock(l.Fd, how)
	}
	if err == nil {
		setMarker(l.Fd, unix.F_RDLCK)
	}
	return err
}

// Release unlocks at once, also for every process that has inherited the descriptor, and closes the lock.
func (l *Lock) Release() {
	setMarker(l.Fd, unix.F_UNLCK)
	_ = unix.Flock(l.Fd, unix.LOCK_UN) // can't fail on an open descriptor
	l.Close()
}

// Close closes this process's descriptor. The lock stays held while another process has a copy of the descriptor.
func (l *Lock) Close() { unix.Close(l.Fd) }
