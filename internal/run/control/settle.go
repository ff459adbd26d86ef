package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Settled is a workspace that is either at rest or running.
type Settled struct {
	State   store.State     // the project's state, from which Head was taken
	Head    *store.Head     // nil if there is no such workspace
	Running sandbox.Sandbox // the workspace's sandbox; nil at rest
}

func (s Settled) close() {
	if s.Running != nil {
		s.Running.Close()
	}
}

// ErrBusy means that trying again will help: for example, a run is being sealed, or the task's git is at work.
var ErrBusy = errors.New("busy")

// WithSettled takes the workspace lock, settles the workspace, and calls do. If do returns ErrBusy, the lock is
// released and all of that is repeated a moment later. Settled.Running is closed when do returns.
func WithSettled(ctx context.Context, w project.Workspace, do func(Settled) error) error {
	return retry(ctx, w, func() error {
		return w.Project.Store.LockWorkspace(ctx, w.Name, func() error {
			s, err := settle(ctx, w)
			if err != nil {
				return err
			}
			defer s.close()
			return do(s)
		})
	})
}

// retry calls try until it returns anything but ErrBusy. It gives up if the ws that it waits for is suspended.
func retry(ctx context.Context, w project.Workspace, try func() error) error {
	const usualWait = 200 * time.Millisecond
	began := time.Now()
	said := false
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if err := try(); err != ErrBusy {
			return err
		}
		if time.Since(began) > usualWait {
			if pid := w.Folder().SuspendedHolder(); pid != 0 {
				return store.Suspended(pid, fmt.Sprintf("a step of workspace %q that it has yet to seal", w.Name))
			}
		}
		if !said && time.Since(began) > store.LongWait {
			said = true
			w.Project.Notify("waiting for a run that has ended to be sealed")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// ReadHead returns the workspace's head as the journal has it, or nil. It does not settle the workspace, so the head's
// run may be dead.
func ReadHead(ctx context.Context, w project.Workspace) (*store.Head, error) {
	s, err := read(ctx, w)
	return s.Head, err
}

// read returns the workspace as the journal has it, without a sandbox.
func read(ctx context.Context, w project.Workspace) (Settled, error) {
	state, err := w.Project.Store.Current(ctx)
	return Settled{State: state, Head: state.Head(w.Name)}, err
}

// settle brings a workspace to rest, or finds it running. The caller holds the workspace lock, so that no run can start
// meanwhile.
func settle(ctx context.Context, w project.Workspace) (Settled, error) {
	s, err := read(ctx, w)
	if err != nil || !s.Head.HasRun() && !w.Folder().HasRun() {
		return s, err
	}
	lock, err := w.Folder().OpenLock()
	if err != nil {
		return s, err
	}
	defer lock.Release()
	if !lock.Try() {
		s, err := s.attached(w)
		if err == nil && s.Head.Run.ID != w.KeepWarm && IsIdle(w, s.Head) {
			return Settled{}, s.retire()
		}
		return s, err
	}
	if err := clearUp(ctx, w); err != nil {
		return s, err
	}
	return read(ctx, w)
}

// attached connects to the sandbox of a workspace whose run lock is held. It returns ErrBusy if the run is starting or
// ending.
func (s Settled) attached(w project.Workspace) (Settled, error) {
	if !s.Head.HasRun() {
		return s, ErrBusy
	}
	box, err := attach(w, s.Head.Run)
	if err != nil {
		return s, ErrBusy
	}
	s.Running = box
	return s, nil
}

// clearUp seals a dead run, or removes the directory that a crash has left. The caller holds the run lock.
func clearUp(ctx context.Context, w project.Workspace) error {
	s, err := read(ctx, w) // the run's ws may have sealed the run just before it released the lock
	if err != nil {
		return err
	}
	if s.Head.HasRun() {
		return sealDead(ctx, w, s.Head)
	}
	folder := w.Folder()
	// Either tidying up was cut short, or a power cut took the run's record. Then nothing
	// says what the upper directories hold, and they must not pass for the next run's.
	if folder.HasRun() && backend.HasLeftovers(folder) {
		kept, err := folder.SetAsideUppers()
		if err != nil {
			return err
		}
		const notice = "a run in workspace %q was cut off before it was recorded; the files it left are under %s"
		w.Project.Notify(fmt.Sprintf(notice, w.Name, kept))
	}
	return folder.TrashRun()
}
