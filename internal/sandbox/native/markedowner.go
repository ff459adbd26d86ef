//go:build linux

package native

import (
	"runtime"

	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// To wake file watchers under gVisor, the keeper makes some calls as the user seccomp.MarkedOwner; see raiseCreation.
// This file uses raw system calls to change users, since those of package unix would change every thread.

const sameID = ^uintptr(0)

// withholdSetUID keeps a guest init's command from inheriting CAP_SETUID, which only the keeper needs. It must run
// on the thread that forks the command. That thread, and the threads that it starts, can still become MarkedOwner,
// because that is their saved id. The command loses the saved id when its program starts.
func withholdSetUID() error {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, sameID, sameID, seccomp.MarkedOwner); errno != 0 {
		return errno
	}
	return useCapabilities(1 << unix.CAP_SETUID)
}

// asMarkedOwner calls do on a thread whose user is MarkedOwner, and which has root's rights to files. If there can be
// no such thread, do is not called.
func asMarkedOwner(do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, sameID, seccomp.MarkedOwner, sameID); errno != 0 {
		return
	}
	defer unix.RawSyscall(unix.SYS_SETRESUID, sameID, 0, sameID) // it can't fail, since the real id is still 0
	if useCapabilities(0) == nil {
		do()
	}
}

// useCapabilities makes the calling thread give up the capabilities in the mask without, and use all its others.
func useCapabilities(without uint32) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	kept := sets[0].Permitted &^ without
	sets[0] = unix.CapUserData{Effective: kept, Permitted: kept}
	return unix.Capset(&header, &sets[0])
}
