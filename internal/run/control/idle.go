//go:build linux

package control

import (
	"os"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"golang.org/x/sys/unix"
)

// A warm run is one whose sandbox is kept between commands. Each of its commands holds a shared lock on one file, from
// joining until its step is recorded. When no command does, the run is idle. These are record locks (fcntl), since such
// a lock can be tested without taking it.

func busyFile(w project.Workspace) string { return w.Folder().Path(store.OneRun.Named("busy")) }

// MarkBusy marks a warm run as having a command, until the returned file is closed. The caller holds the workspace
// lock.
func MarkBusy(w project.Workspace) (*os.File, error) {
	file, err := os.OpenFile(busyFile(w), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return file, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
}

// IsIdle reports whether h has a warm run with no command in it.
func IsIdle(w project.Workspace, h *store.Head) bool {
	if !h.HasRun() || !h.Run.Warm {
		return false
	}
	file, err := os.Open(busyFile(w))
	if err != nil {
		return os.IsNotExist(err)
	}
	defer file.Close()
	return !fsx.HasOtherRecordLock(int(file.Fd()))
}

// IsOnlyCommand reports whether the command that got busy from MarkBusy is the only one in its warm run.
func IsOnlyCommand(busy *os.File) bool {
	return busy != nil && !fsx.HasOtherRecordLock(int(busy.Fd()))
}

// asAtRest returns the head of an idle run as if it had no run. It returns nil if the view has changes that no layer
// has.
func asAtRest(w project.Workspace, h *store.Head) *store.Head {
	scan, err := backend.Open(w, h).Scan(false, nil)
	if err != nil || len(scan.Changed()) > 0 {
		return nil
	}
	rest := *h
	rest.Run = nil
	return &rest
}

// retire ends an idle sandbox, and returns ErrBusy. The next try seals the run as a dead one, with nothing left to
// seal.
func (s Settled) retire() error {
	_ = s.Running.Retire() // the sandbox may be ending already
	s.close()
	return ErrBusy
}
