//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// enterRoot makes an overlay the sandbox's root. The host's stays mounted, since the kernel takes
// layers only from mounts that are, but it ends up beneath the sandbox's own /dev.
func (v *view) enterRoot(m sandbox.Mount, lowers []int) error {
	const place = "/dev/root"
	m.Path = place
	if err := errors.Join(unix.Mkdir(place, 0o755), v.mountOverlay(m, lowers)); err != nil {
		return &sandbox.MountError{Path: "/", Cause: "the sandbox's root: " + err.Error()}
	}
	v.overlays[0].path = "/"
	v.writable = []string{"/"}
	if err := unix.PivotRoot(place, place+"/dev"); err != nil {
		return fmt.Errorf("changing the sandbox's root: %w", err)
	}
	return os.Chdir("/")
}

// hasOneUser reports whether this namespace knows only one, as any but root's does.
func hasOneUser() bool {
	fields := boot.Words("/proc/self/uid_map")
	return len(fields) == 3 && fields[2] == "1"
}

// pretended returns the calls that are to succeed and do nothing. Package managers give files
// away and switch users, and where there is only one user, they would stop at the failure.
func (in *initProcess) pretended() []uint32 {
	if !in.SwitchUsers || !hasOneUser() {
		return nil
	}
	if in.Guest != nil {
		return nativeChowns // gVisor has users of its own
	}
	return append([]uint32{
		unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID, unix.SYS_SETREGID,
		unix.SYS_SETRESUID, unix.SYS_SETRESGID, unix.SYS_SETGROUPS,
	}, nativeChowns...)
}
