//go:build linux

package native

import (
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/seccomp"
)

// announce has the keeper raise events for the paths that a client has changed. Without gVisor, the host's kernel has
// done that. The keeper gets one path at a time, so that a pause neither waits for the thousands of a checkout, nor
// comes in the middle of the calls for one path.
func (in *initProcess) announce(paths []string) {
	in.announcing.Lock()
	defer in.announcing.Unlock()
	k := in.liveKernel()
	for _, path := range in.atBothPlaces(paths) {
		if !k.isAlive() || k.isHalting.Load() {
			return
		}
		in.wake(k, path)
	}
}

// wake guards a path while the keeper raises events for it.
func (in *initProcess) wake(k *guestKernel, path string) {
	in.running.Lock()
	in.guarded.Store(&guardedPath{path: path})
	defer in.guarded.Store(nil)
	_, isDone := k.ask(time.Second, func(n int) any { return wakeRequest{n, path, in.spawner.listener >= 0} })
	in.running.Unlock()
	for !isDone && k.isAlive() { // the keeper answers in order, so any answer shows that it is done with the path
		time.Sleep(10 * time.Millisecond)
		in.running.Lock()
		_, isDone = k.ask(100*time.Millisecond, func(n int) any { return fifosRequest{Number: n} })
		in.running.Unlock()
	}
}

// guardedPath is the path for which the keeper is raising events. The keeper deletes that path to raise IN_DELETE, and
// gVisor itself deletes a file that it believes it has made and then can't open. Either could hit a file that the task
// has just put there, and unlink(2) has no argument for a mark. So for the moment no deletion of that name is carried
// out, whether it is the keeper's or the task's.
type guardedPath struct {
	path        string
	isAnnounced bool // one deletion has been given a success; only the supervisor's thread uses this
}

// BeforeUnlink says what becomes of a deletion by gVisor.
func (in *initProcess) BeforeUnlink(entry seccomp.Argument, isDir bool) seccomp.Outcome {
	guarded := in.guarded.Load()
	switch {
	case guarded == nil || entry.Name() != fsx.Base(guarded.path): // in any directory, since the task can rename those
		return seccomp.CarriedOut
	case entry.Path() != "":
		return seccomp.Repeated // until the guard is gone, or the keeper gives up
	case isDir || guarded.isAnnounced || in.asNamed(entry.Dir()) != fsx.Parent(guarded.path):
		return seccomp.NotFound
	}
	guarded.isAnnounced = true
	return seccomp.Pretended
}
