//go:build linux

package fsx

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// Lock is a flock(2) on a file. The kernel releases it when its last holder dies.
type Lock struct{ Fd int }

// OpenLock opens the lock file at path, creating it, without locking it.
func OpenLock(path string) (*Lock, error) {
	fd, err := open(path, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &Lock{fd}, nil
}

// Try takes the lock exclusively if nobody holds it.
func (l *Lock) Try() bool { return unix.Flock(l.Fd, unix.LOCK_EX|unix.LOCK_NB) == nil }

// Share holds the lock together with other sharers.
func (l *Lock) Share() error { return l.block(unix.LOCK_SH) }

// Wait takes the lock exclusively.
func (l *Lock) Wait(ctx context.Context) error {
	if ctx.Done() == nil {
		return l.block(unix.LOCK_EX)
	}
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if err := l.block(unix.LOCK_EX | unix.LOCK_NB); err != unix.EWOULDBLOCK {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (l *Lock) block(how int) error {
	for {
		if err := unix.Flock(l.Fd, how); err != unix.EINTR {
			return err
		}
	}
}

// Release unlocks at once, for every process that inherited the descriptor.
func (l *Lock) Release() {
	_ = unix.Flock(l.Fd, unix.LOCK_UN) // can't fail on an open descriptor
	l.Close()
}

// Close gives up this process's hold.
func (l *Lock) Close() { unix.Close(l.Fd) }
