//go:build linux

package fsx

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// WaitForTick returns once any later change to a file is sure to get a ctime after instant. The kernel stamps files
// from a coarse clock, so two changes within one tick can otherwise get the same ctime.
//
// If AdvanceFileClock works for dirs, WaitForTick does not have to wait. The promise then holds only for the file
// systems of dirs.
func WaitForTick(instant int64, dirs ...string) {
	if FileClock() > instant || AdvanceFileClock(dirs...) > instant {
		return
	}
	pause := unix.NsecToTimespec(100_000)
	for {
		lag := time.Duration(instant - FileClock())
		clockWasSetBack := lag > time.Second
		if lag < 0 || clockWasSetBack {
			return
		}
		_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
	}
}

// AdvanceFileClock tries to bring the clock of the file systems of dirs up to the present, and returns a time that no
// later change on them comes before. FileClock does not show the advance. With no dirs, the file systems are unknown,
// and the result is that of FileClock.
//
// Since Linux 6.13, a file that changes twice in one tick, with a stat in between, gets the exact time. From then on no
// file is stamped earlier.
func AdvanceFileClock(dirs ...string) int64 {
	if len(dirs) == 0 || slices.ContainsFunc(dirs, mayHaveOwnClock) {
		return FileClock()
	}
	fd, err := unix.MemfdCreate("clock", unix.MFD_CLOEXEC|unix.MFD_NOEXEC_SEAL)
	if err != nil {
		return FileClock()
	}
	defer unix.Close(fd)
	_, _ = StatAt(fd, "")      // the stat in between
	_ = unix.Fchmod(fd, 0o600) // the change; if either fails, the time is only older
	st, _ := StatAt(fd, "")
	return max(st.Ctime, FileClock())
}

// mayHaveOwnClock reports whether the file system of dir might ignore AdvanceFileClock, as ZFS or a file server would.
func mayHaveOwnClock(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return true
	}
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return false
	}
	return true
}

// FileClock reads the coarse clock that stamps files. No later change to a file gets an earlier time.
func FileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has it
	return now.Nano()
}
