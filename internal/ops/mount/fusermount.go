package mount

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/backend"
)

// fusermount finds the program that mounts for a user without privileges. It looks in the same places as go-fuse.
func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		path, err := exec.LookPath(name)
		if err == nil {
			return path, nil
		}
	}
	return "", fault.New(fault.Failed, "a mount needs FUSE, and fusermount3 is not installed").
		Next("install the package fuse3; or read files with ws show, and edit them in ws shell")
}

// Check returns an error that says why this machine can't mount a workspace, or nil if it can.
func Check() error {
	if _, err := fusermount(); err != nil {
		return err
	}
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err == nil {
		return device.Close()
	}
	problem := fault.New(fault.Failed, "a mount needs FUSE: %w", err)
	if errors.Is(err, fs.ErrPermission) {
		return problem.Next("as root, give /dev/fuse its usual mode: chmod 666 /dev/fuse; " +
			"a container needs --device /dev/fuse")
	}
	return problem.Next("as root, run: modprobe fuse; a container needs --device /dev/fuse, " +
		"and a task can't mount at all")
}

func isMounted(point string) bool { return slices.Contains(backend.MountPoints(), point) }

// abort fails all the requests to the mount at point, if the system has mounted FUSE's control files, as systemd does.
func abort(point string) {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(point))
	for _, m := range mounts {
		if m.FSType == "fuse.ws" {
			_ = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", m.Minor), []byte("1"), 0)
		}
	}
}

// detach unmounts, even if programs still have files open there.
func detach(point string) error {
	program, err := fusermount()
	if err != nil {
		return err
	}
	output, err := exec.Command(program, "-u", "-z", point).CombinedOutput()
	if err != nil && isMounted(point) {
		return fault.New(fault.Failed, "%s can't be unmounted: %w: %s", text.Path(point), err, bytes.TrimSpace(output)).
			Next("remove the cause, and run ws unmount again")
	}
	return nil
}
