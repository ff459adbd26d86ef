//go:build linux

package native

import (
	"fmt"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// An overlay can neither list nor remove a directory whose real counterpart has been deleted, for as long as anything
// in that directory is open. gVisor keeps every watched file open on the host, and a watcher keeps its watch until the
// file is gone. So each would wait for the other. This file makes gVisor close such files.

// release tells the keeper which files gVisor has to close, so that dirs can be removed from the view.
func (in *initProcess) release(dirs []string) {
	k := in.liveKernel()
	if k == nil || in.spawner.listener < 0 { // without the listener, the keeper's renames would be carried out
		return
	}
	held := in.heldByKernel(k, func(unix.Stat_t) bool { return true })
	k.tell(releaseRequest{Dirs: in.atBothPlaces(dirs), Held: held})
}

// release makes gVisor close the paths in held that are in dirs. It passes over a directory that a process is using,
// which would stay open anyway. The keeper calls it.
func (w *watchers) release(dirs, held []string) {
	w.releasing.Lock()
	defer w.releasing.Unlock()
	used := pathsInUse()
	dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		return slices.ContainsFunc(used, func(path string) bool { return fsx.Within(path, dir) })
	})
	for _, path := range slices.Backward(held) { // a directory comes after its content
		if fsx.WithinAny(path, dirs) {
			forget(path)
		}
	}
	w.unpin(dirs)
}

// forget makes gVisor close a file, and tell the file's watchers that it has moved away. gVisor believes in the rename,
// which init keeps from happening. It then finds nothing under the new name, and drops the file.
func forget(path string) {
	nowhere := fsx.Parent(path) + "/" + seccomp.MarkedName
	_ = unix.Rename(path, nowhere) // if the path is gone, looking it up has dropped the file
	_ = unix.Access(nowhere, unix.F_OK)
}

// pathsInUse returns the open files and the working directories of the commands' processes.
func pathsInUse() (paths []string) {
	processes := commandsProcesses()
	for _, file := range countProcesses(processes).Open {
		paths = append(paths, string(file.Path))
	}
	for _, p := range processes {
		if dir, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", p.PID)); err == nil {
			paths = append(paths, dir)
		}
	}
	return paths
}
