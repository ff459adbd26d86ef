//go:build linux

package native

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// supervise answers the calls that the seccomp filter reports, with init as the seccomp.Supervisor.
func (in *initProcess) supervise(listener int) {
	runtime.LockOSThread()
	if !in.namespaces && in.dropCapabilities() != nil { // this thread acts for the commands
		unix.Close(listener) // their reported calls then fail
		return
	}
	seccomp.Serve(listener, in)
}

// BeforeSync records that the step must be made durable, since the overlays ignore the call.
func (in *initProcess) BeforeSync() { in.synced.Store(true) }

// BeforeRename lets the view prepare for a rename.
func (in *initProcess) BeforeRename(from, to seccomp.Argument, exchange bool) {
	in.view.BeforeRename(in.inView(from.Path()), in.inView(to.Path()), in.inView(to.Dir()), exchange)
}

// RefusesLink reports whether git is linking to an object in a lower layer, as a local clone does. The link would copy
// the object up and change its inode, which git takes for an attack. Told that the object is on another device, git
// copies it instead.
func (in *initProcess) RefusesLink(existing seccomp.Argument) bool {
	program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", existing.PID)) // the process may have ended
	// Under gVisor, every call comes from runsc.
	if string(program) != "git\n" && in.Guest == nil {
		return false
	}
	path := in.inView(existing.Path())
	return strings.Contains(path, "/objects/") && in.view.IsOnlyLower(path)
}

// ReturnsTerminal hands the terminal back to the client's job, for a shell in that job's session that is ending. The
// job's process group has no number in the sandbox, so only the client can name it.
func (in *initProcess) ReturnsTerminal(pid int) bool {
	const outside = 0 // the number of any session or group that began outside the sandbox
	if session, err := unix.Getsid(pid); err != nil || session != outside {
		return false
	}
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	in.Lock()
	for _, c := range in.commands {
		if !c.ownSession {
			_ = send(c.client, reply{Event: terminalReturned}) // if the client is gone, the wait below runs out
		}
	}
	in.Unlock()
	// The shell's parent may read the terminal as soon as the call returns.
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if owner, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP); err != nil || owner == outside {
			return err == nil
		}
	}
	return false
}

// inView turns the path of a reported call into the path that the view and the clients know.
func (in *initProcess) inView(path string) string { return in.InProject(in.asNamed(path)) }

// asNamed turns the path of a reported call into the path that the command has used. runsc has the view at /root.
func (in *initProcess) asNamed(path string) string {
	if in.Guest != nil {
		return strings.TrimPrefix(path, "/root")
	}
	return path
}

// MayChange reports whether a command in a sandbox without mounts may change a file's metadata. It allows that for the
// files that grantHost lets the command write, except that a device may only be touched.
func (in *initProcess) MayChange(path string, onlyTouches bool) bool {
	isDevice := fsx.Beneath(path, "/dev/pts") || slices.Contains(mounts.Devices, strings.TrimPrefix(path, "/dev/"))
	hasNoName := path != "" && path[0] != '/' || strings.HasPrefix(path, "/memfd:")
	if isDevice && onlyTouches || hasNoName || slices.Contains(in.Outputs, path) {
		return true
	}
	return fsx.Beneath(path, sharedMemory) && in.grantsSharedMemory() ||
		slices.ContainsFunc(in.Mounts, func(m sandbox.Mount) bool {
			return m.Kind == sandbox.Bind && fsx.Within(path, m.Source)
		})
}
