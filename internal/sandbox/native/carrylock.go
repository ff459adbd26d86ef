//go:build linux

package native

import (
	"time"

	"golang.org/x/sys/unix"
)

// A copy-up can turn one file into two for gVisor, each with its own locks; see reopen.go. Descriptors that are open
// only for reading stay with the old file, and flock(1) uses such a descriptor. So if the old file is locked, the
// keeper makes the copy itself, and holds the same lock on the new file for as long as the old one is in use.

// carryLock has the keeper carry a lock over the copy-up of the file at path. It reports whether another process has
// taken the new file's lock first, so that two processes now have the lock.
func (in *initProcess) carryLock(path string) (hasLost bool) {
	in.running.Lock()
	defer in.running.Unlock()
	k := in.liveKernel()
	if k == nil {
		return false
	}
	answer, _ := k.ask(10*time.Second, func(number int) any { return lockRequest{number, path} })
	return answer.LostLock
}

// copyUpLocked is the keeper's part of carryLock. It does nothing to a file that is not locked.
func copyUpLocked(path string) (hasLost bool) {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	old, err := unix.Open(path, flags, 0)
	if err != nil {
		return false
	}
	kind := lockOn(old)
	var before, after unix.Stat_t
	if kind == unix.LOCK_UN || unix.Fstat(old, &before) != nil {
		unix.Close(old)
		return false
	}
	_ = unix.Fchmod(old, before.Mode) // which copies the file up; if it can't, the inode stays the same
	copied, err := unix.Open(path, flags, 0)
	isLocked := err == nil && unix.Flock(copied, kind|unix.LOCK_NB) == nil
	hasChanged := unix.Fstat(copied, &after) == nil && after.Ino != before.Ino
	go func() {
		if isLocked && hasChanged {
			awaitDisuse(old, path)
		}
		unix.Close(copied)
		unix.Close(old)
	}()
	return hasChanged && !isLocked
}

// lockOn returns the kind of flock(2) lock that other descriptors have on a file, or LOCK_UN.
func lockOn(fd int) int {
	defer unix.Flock(fd, unix.LOCK_UN)
	if unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) != nil {
		return unix.LOCK_EX
	}
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return unix.LOCK_SH
	}
	return unix.LOCK_UN
}

// awaitDisuse waits until the old file that was at path is closed, or has been left unlocked for a while. To get its
// lock once would not be enough, since other processes may be waiting for that lock too.
func awaitDisuse(old int, path string) {
	const pause, longestIdle = 10 * time.Millisecond, 30
	for idle := 0; idle < longestIdle; idle++ {
		if unix.Flock(old, unix.LOCK_EX|unix.LOCK_NB) != nil {
			idle = 0
			_ = unix.Flock(old, unix.LOCK_EX) // if a signal ends the wait, the next round takes it up
		}
		_ = unix.Flock(old, unix.LOCK_UN)
		if used := countProcesses(commandsProcesses()); used.IsComplete && !used.hasOpen(path+deletedSuffix) {
			return
		}
		time.Sleep(pause)
	}
}
