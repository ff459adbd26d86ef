//go:build linux

package fsx

import "golang.org/x/sys/unix"

// Held reports whether any process holds the Lock at path. It does not take the lock, so it can't make another
// process's Try fail. When in doubt, as while another process is about to take the lock, it reports true.
func Held(path string) bool {
	fd, err := open(path, unix.O_RDONLY)
	if err != nil {
		return !absent(err)
	}
	defer unix.Close(fd)
	if HasOtherRecordLock(fd) {
		return true
	}
	// An older ws sets no marker, but it does have the file open for writing while it holds the lock.
	// /proc/locks would show its flock, but takes 10 ms to read, and omits holders in other PID namespaces.
	hasWriter, _ := HasWriter(fd)
	return hasWriter
}

// setMarker sets (F_RDLCK) or clears (F_UNLCK) the marker of a Lock. The marker covers only one byte because NFS
// makes a flock a record lock on the whole file, which a marker of the same size would weaken.
func setMarker(fd int, kind int16) {
	marker := unix.Flock_t{Type: kind, Len: 1}
	_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &marker) // Held then falls back on HasWriter
}

// HasOtherRecordLock reports whether the file has an fcntl(2) record lock that belongs to another opening of the file
// than fd. It takes no lock. If the kernel can't say, it reports true.
func HasOtherRecordLock(fd int) bool {
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &holder) != nil || holder.Type != unix.F_UNLCK
}

// HasWriter reports whether any process has a file open for writing, and whether the kernel could tell.
// It asks for a read lease on fd, which must be read-only. The caller must close fd at once, because a program that
// opens the file for writing waits until the lease ends.
func HasWriter(fd int) (hasWriter, known bool) {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	hasWriter = err == unix.EAGAIN && !isRemote(fd)
	return hasWriter, hasWriter || err == nil
}

// isRemote reports whether fd is on a network file system, where the server can refuse a lease on an idle file.
func isRemote(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	kind := uint32(fs.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}
