//go:build linux

package fsx

import (
	"time"

	"golang.org/x/sys/unix"
)

// WaitForTick returns once any file that changes gets a ctime after instant.
// The clock that stamps files lags by up to a scheduler tick.
func WaitForTick(instant int64) {
	pause := unix.NsecToTimespec(100_000)
	var now unix.Timespec
	for unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) == nil {
		lag := time.Duration(instant - now.Nano())
		clockWasSetBack := lag > time.Second
		if lag < 0 || clockWasSetBack {
			return
		}
		_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
	}
}

// FileClock returns a time that no later change of a file comes before.
func FileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has it
	return now.Nano()
}
