//go:build linux

package control

import (
	"os"

	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"golang.org/x/sys/unix"
)

// Each command of a warm run has a lock on one file, from joining until its step is recorded. With
// none, the run is idle. These are record locks, since asking about one of those doesn't take it.

func busyFile(w project.Workspace) string { return w.Folder().Path(store.OneRun.Named("busy")) }

// MarkBusy needs the workspace's turn. Closing the file lets go.
func MarkBusy(w project.Workspace) (*os.File, error) {
	file, err := os.OpenFile(busyFile(w), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return file, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
}

func IsIdle(w project.Workspace, h *store.Head) bool {
	if !h.HasRun() || !h.Run.Warm {
		return false
	}
	file, err := os.Open(busyFile(w))
	if err != nil {
		return os.IsNotExist(err)
	}
	defer file.Close()
	return hasNoOtherLock(file)
}

// IsOnlyCommand reports whether the command that has busy is the only one in its warm run.
func IsOnlyCommand(busy *os.File) bool {
	return busy != nil && hasNoOtherLock(busy)
}

func hasNoOtherLock(file *os.File) bool {
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &holder) == nil && holder.Type == unix.F_UNLCK
}

// asAtRest returns the head of an idle run without that; nil if its view has changes that no layer has.
func asAtRest(w project.Workspace, h *store.Head) *store.Head {
	scan, err := backend.Open(w, h).Scan(false)
	if err != nil || len(scan.Changed()) > 0 {
		return nil
	}
	rest := *h
	rest.Run = nil
	return &rest
}

// retire has an idle sandbox end. Its run is then sealed as a dead one is, with nothing left to seal.
func (s Settled) retire() error {
	_ = s.Running.Retire() // it may be ending already
	s.close()
	return ErrBusy
}
