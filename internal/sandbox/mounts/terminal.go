//go:build linux

package mounts

import (
	"fmt"
	"os"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// NameTerminal mounts a command's terminal in the sandbox's /dev, which is where ttyname(3) searches for it. The
// terminal belongs to the host's /dev/pts, and would otherwise have no name here. The name is /dev/console, or while
// another command has that, /dev/console1 and so on. The caller must call remove when the command ends.
func (v *View) NameTerminal(terminal int) (remove func(), _ error) {
	device, err := v.cloneDevice(terminal)
	if err != nil {
		return nil, err
	}
	path, point, err := makeConsolePoint()
	if err != nil {
		unix.Close(device)
		return nil, err
	}
	defer unix.Close(point)
	remove = func() {
		// These fail only if the mount was never made, or if a task has moved the point.
		_ = unix.Unmount(fsx.FdPath(device), unix.MNT_DETACH)
		_ = unix.Unlink(path)
		unix.Close(device)
	}
	// By descriptors, since a task that is running could put a link at the path.
	err = unix.MoveMount(device, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	if err != nil {
		remove()
		return nil, err
	}
	return remove, nil
}

// cloneDevice returns a read-only mount, not yet attached, of the host's device that fd has open. The descriptor itself
// can't be mounted, since it comes from another mount namespace.
func (v *View) cloneDevice(fd int) (int, error) {
	path, _ := os.Readlink(fsx.FdPath(fd)) // if this fails, so does OpenTree
	onHost := v.held("/dev") + strings.TrimPrefix(path, "/dev")
	device, err := unix.OpenTree(unix.AT_FDCWD, onHost, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, err
	}
	var wanted, found unix.Stat_t
	attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Attr_clr: unix.MOUNT_ATTR_NODEV}
	if unix.Fstat(fd, &wanted) != nil || unix.Fstat(device, &found) != nil ||
		found.Dev != wanted.Dev || found.Ino != wanted.Ino {
		err = fmt.Errorf("%s is another terminal", path) // the command's is from a container's /dev/pts
	} else {
		err = unix.MountSetattr(device, "", unix.AT_EMPTY_PATH, attr)
	}
	if err != nil {
		unix.Close(device)
		return -1, err
	}
	return device, nil
}

// makeConsolePoint creates an empty file at the first name for a terminal that is free.
func makeConsolePoint() (path string, fd int, err error) {
	path = "/dev/console"
	for number := 1; ; number++ {
		fd, err = unix.Open(path, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != unix.EEXIST {
			return path, fd, err
		}
		path = fmt.Sprint("/dev/console", number)
	}
}
