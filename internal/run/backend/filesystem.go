//go:build linux

package backend

import (
	"bytes"
	"os"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// MountPoints lists the host's mount points.
func MountPoints() (points []string) {
	// GetMounts would start a thread. Without the list, a mount that can't work fails by itself.
	table, _ := os.ReadFile("/proc/self/mountinfo")
	mounts, _ := mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
	for _, m := range mounts {
		points = append(points, m.Mountpoint)
	}
	return points
}

// stateRefusal says why the filesystem of the state directory can't hold an overlay's upper directory. It returns "" if
// no reason is known.
func stateRefusal(r Request) string {
	dir := r.Workspace.Project.Store.Layers.Dir
	var fs unix.Statfs_t
	_ = unix.Statfs(dir, &fs) // if the type is unknown, mounting will tell
	const prefix = "the state directory is on "
	switch fs.Type {
	case unix.OVERLAYFS_SUPER_MAGIC:
		return prefix + "overlayfs"
	case unix.NFS_SUPER_MAGIC:
		return prefix + "NFS"
	case unix.FUSE_SUPER_MAGIC:
		return prefix + "FUSE"
	case unix.V9FS_MAGIC:
		return prefix + "9p"
	case unix.TMPFS_MAGIC:
		if unix.Setxattr(dir, "user.ws", nil, 0) != nil {
			return prefix + "a tmpfs without user attributes"
		}
	}
	return ""
}

// isSystemDisk reports whether a mount point is one that --cow / takes in, such as a separate /boot or /var.
func (l *layout) isSystemDisk(path string) bool {
	var fs unix.Statfs_t
	if !l.request.View.System || unix.Statfs(path, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return false
	}
	const zfs = 0x2fc12fc1
	local := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfs}
	return slices.Contains(local, fs.Type)
}

// handDownACL copies a real directory's default ACL to its upper directory, so that new files at the top of the overlay
// inherit what they would outside.
func handDownACL(real, upper string) {
	const name = "system.posix_acl_default"
	size, err := unix.Getxattr(real, name, nil)
	if err != nil {
		_ = unix.Removexattr(upper, name) // an earlier run may have left an ACL
		return
	}
	acl := make([]byte, size)
	size, err = unix.Getxattr(real, name, acl)
	if err == nil {
		_ = unix.Setxattr(upper, name, acl[:size], 0) // the state's filesystem may have none
	}
}
