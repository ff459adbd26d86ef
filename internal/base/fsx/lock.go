//go:build unix

package fsx

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Lock is a flock(2) on a file. The kernel releases it when its last holder dies.
type Lock struct{ Fd int }

// Hold is how a lock is held.
type Hold int

const (
	Shared    Hold = unix.LOCK_SH
	Exclusive Hold = unix.LOCK_EX
)

// OpenLock opens the lock file at path, creating it, without locking it.
func OpenLock(path string) (*Lock, error) {
	fd, err := open(path, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &Lock{fd}, nil
}

// Try takes the lock exclusively if nobody holds it.
func (l *Lock) Try() bool { return l.take(unix.LOCK_EX|unix.LOCK_NB) == nil }

// Share holds the lock together with other sharers.
func (l *Lock) Share() error { return l.take(unix.LOCK_SH) }

// Deleted reports whether the lock's file has lost its name, so that holding it keeps nobody out.
func (l *Lock) Deleted() bool {
	var st unix.Stat_t
	return unix.Fstat(l.Fd, &st) == nil && st.Nlink == 0
}

// Wait takes the lock. While that lasts it calls meanwhile, twice a second. If ctx
// ends or meanwhile fails, it gives up and closes the lock.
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

// SuspendedHolder returns a process that holds the lock and is stopped, as by Ctrl-Z; 0 if none is.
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
		if pid, _ := strconv.Atoi(fields[4]); Stopped(pid) {
			return pid
		}
	}
	return 0
}

// Stopped reports whether a process is suspended by a signal.
func Stopped(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return strings.Contains(string(status), "\nState:\tT")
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

// Release unlocks at once, for every process that inherited the descriptor.
func (l *Lock) Release() {
	setMarker(l.Fd, unix.F_UNLCK)
	_ = unix.Flock(l.Fd, unix.LOCK_UN) // can't fail on an open descriptor
	l.Close()
}

// Close gives up this process's hold.
func (l *Lock) Close() { unix.Close(l.Fd) }
