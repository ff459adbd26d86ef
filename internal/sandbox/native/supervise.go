//go:build linux

package native

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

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

// RestartsOpen keeps gVisor from taking one file for two. gVisor knows a file, and its locks, by its inode number. The
// first write changes that number if the file is in a lower layer and has several names, as the files of merged layers
// do. So init copies such a file up, and has gVisor start the open again. It does so a few times for each file, since
// other opens can have looked the file up before the copy too.
func (in *initProcess) RestartsOpen(file seccomp.Argument) bool {
	const restartsForEachFile = 4
	path := in.inView(file.Path())
	if in.view.CopyUpIfLinked(path) {
		in.restarts[path] = restartsForEachFile
	}
	if in.restarts[path] == 0 {
		delete(in.restarts, path)
		return false
	}
	in.restarts[path]--
	return true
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
