//go:build linux

package inuse

import "golang.org/x/sys/unix"

// StampNextWrite makes the next write through any memory mapping of a file give the file a new ctime, and reports
// whether that has worked. The kernel stamps a file only at the first write to a clean page, so this starts to write
// the dirty pages back. That does nothing on a file system in memory, and does not reach through an overlay.
func StampNextWrite(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return false
	}
	return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE) == nil
}
