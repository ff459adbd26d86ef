//go:build linux

package fsx

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// WaitForTick returns once any file that changes gets a ctime after instant. It needn't wait
// if AdvanceFileClock works for dirs, and then that holds only for their filesystems.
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

// AdvanceFileClock is FileClock for the filesystems of dirs, but first tries to bring their clock up to now.
// FileClock itself does not show that. With no dirs the filesystems are unknown, and it does not try.
//
// Since Linux 6.13, a file that changes twice in a tick, and was looked at in between,
// gets the exact time. No file is stamped earlier from then on.
func AdvanceFileClock(dirs ...string) int64 {
	if len(dirs) == 0 || slices.ContainsFunc(dirs, mayHaveOwnClock) {
		return FileClock()
	}
	fd, err := unix.MemfdCreate("clock", unix.MFD_CLOEXEC|unix.MFD_NOEXEC_SEAL)
	if err != nil {
		return FileClock()
	}
	defer unix.Close(fd)
	_, _ = StatAt(fd, "")      // the look
	_ = unix.Fchmod(fd, 0o600) // the change; if either fails, the time is only older
	st, _ := StatAt(fd, "")
	return max(st.Ctime, FileClock())
}

// mayHaveOwnClock reports whether a filesystem might ignore AdvanceFileClock, as ZFS or a server would.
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

// FileClock returns a time that no later change of a file comes before.
func FileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has it
	return now.Nano()
}
