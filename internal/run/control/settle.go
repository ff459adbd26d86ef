package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A workspace is in one of these conditions:
//
//	run recorded   live lock   sandbox    it is
//	no             -           -          at rest, if no run's directory is there
//	no             held        -          starting, or tidying up after its step
//	no             free        -          left with a run's directory by a crash
//	yes            held        answers    running
//	yes, warm      held        answers    idle, if it has no command: at rest to readers, and ended by others
//	yes            held        gone       being sealed
//	yes            free        -          dead: its ws was killed
//
// To settle it is to bring it to the first or the fourth.

// Found is a workspace that is at rest, or running.
type Found struct {
	State   store.State
	Head    *store.Head     // nil if there is no such workspace
	Running sandbox.Sandbox // nil at rest
}

func (s Found) close() {
	if s.Running != nil {
		s.Running.Close()
	}
}

// ErrBusy means that asking again will do: a run is being sealed, or the task's git is at work.
var ErrBusy = errors.New("busy")

// WithSettled calls do with the workspace's turn. If do returns errBusy, it is called again later.
func WithSettled(ctx context.Context, w project.Workspace, do func(Found) error) error {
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

// retry calls try until it returns anything but errBusy, or until waiting is seen to be no use.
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

func Read(ctx context.Context, w project.Workspace) (Found, error) {
	state, err := w.Project.Store.Current(ctx)
	return Found{State: state, Head: state.Head(w.Name)}, err
}

// settle needs the workspace's turn, so that no run can start meanwhile.
func settle(ctx context.Context, w project.Workspace) (Found, error) {
	s, err := Read(ctx, w)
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
			return Found{}, s.retire()
		}
		return s, err
	}
	if err := clearUp(ctx, w); err != nil {
		return s, err
	}
	return Read(ctx, w)
}

// attached returns a workspace whose live lock is held as running, or else errBusy.
func (s Found) attached(w project.Workspace) (Found, error) {
	if !s.Head.HasRun() {
		return s, ErrBusy
	}
	box, err := Attach(w, s.Head.Run)
	if err != nil {
		return s, ErrBusy
	}
	s.Running = box
	return s, nil
}

// clearUp deals with whatever run is left, once the caller has the live lock.
func clearUp(ctx context.Context, w project.Workspace) error {
	s, err := Read(ctx, w) // its ws may have sealed it just before it let go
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

// AtRest calls do while nothing else can change the workspace, and no layer is collected.
// h is nil if there is no such workspace. If a task is running it fails with fault.Running, unless
// w.WhileRunning says to pause that, make a checkpoint, and have it see what do has done.
func AtRest(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	if w.WhileRunning {
		follow.Flush(ctx, w, follow.Watched)
	}
	began := time.Now()
	return WithSettled(ctx, w, func(s Found) error {
		if s.Running != nil && w.WhileRunning {
			return WhilePaused(ctx, w, s, nil, func(r *PausedRun) error {
				if err := r.awaitGit(began); err != nil {
					return err
				}
				return r.act(ctx, do)
			})
		}
		if s.Running != nil {
			return fault.New(fault.Running, "%s is still running in workspace %q",
				text.Command(s.Head.Run.Args()...), w.Name).
				Next("add --live to go ahead while it runs; or wait for it, or stop it with: ws kill%s", w.Flag())
		}
		return w.Project.Store.KeepLayers(ctx, func() error { return do(s.Head) })
	})
}

// WhenAtRest is AtRest for a workspace whose sandbox, if it has one, is about to end. It waits for that.
func WhenAtRest(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	return WithSettled(ctx, w, func(s Found) error {
		if s.Running != nil {
			return ErrBusy
		}
		return w.Project.Store.KeepLayers(ctx, func() error { return do(s.Head) })
	})
}

// Abandoning is AtRest for dropping a workspace. It goes on even if the last run can't be sealed.
func Abandoning(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	err := AtRest(ctx, w, do)
	if _, unsealable := errors.AsType[unsealableError](err); !unsealable {
		return err
	}
	return w.Project.Store.LockWorkspace(ctx, w.Name, func() error {
		s, err := Read(ctx, w)
		if err != nil {
			return err
		}
		if w.Folder().InUse() {
			return fault.New(fault.Running, "another command is using workspace %q", w.Name).Next("try again")
		}
		if s.Head.HasRun() && s.Head.Run.HasListing() {
			s.Head.Run.Phase = store.Drained // or else the run would outlast the workspace
			if err := w.Project.Store.Record(ctx, store.Set{Workspace: w.Name, Head: s.Head}); err != nil {
				return err
			}
		}
		return do(s.Head)
	})
}

// Current returns the workspace's head, or nil, and whether a task is running.
// It takes no exclusive lock unless there is a dead run to seal.
func Current(ctx context.Context, w project.Workspace) (h *store.Head, running bool, _ error) {
	var s Found
	err := retry(ctx, w, func() (err error) {
		s, err = observe(ctx, w)
		s.close()
		return err
	})
	// Until sealing starts to move them, the files of a run that has ended can be read where they are.
	if store.IsSuspended(err) && s.Head.HasRun() && !fsx.Probe(w.Project.Store.Layers.Path(s.Head.Run.ID)).Exists() {
		w.Project.Notify(err.Error() + "; " + fault.From(err).Hint)
		return s.Head, true, nil
	}
	return s.Head, s.Running != nil, err
}

// observe is settle for a caller that changes nothing, and so need not wait for a run that is starting.
func observe(ctx context.Context, w project.Workspace) (Found, error) {
	s, err := Read(ctx, w)
	folder := w.Folder()
	if err != nil || !s.Head.HasRun() && (!folder.HasRun() || folder.InUse()) {
		return s, err
	}
	inUse := folder.InUse()
	if inUse && !IsIdle(w, s.Head) {
		return s.attached(w)
	}
	if inUse {
		if rest := asAtRest(w, s.Head); rest != nil {
			s.Head = rest
			if rest.Step == 0 && len(rest.Stack) == 0 {
				s.Head = nil
			}
			return s, nil
		}
	}
	err = w.Project.Store.LockWorkspace(ctx, w.Name, func() (err error) {
		s, err = settle(ctx, w)
		return err
	})
	return s, err
}

// Entries returns a workspace's changes, with those of a task that is still running.
func Entries(w project.Workspace, h *store.Head) ([]overlay.Entry, error) {
	layers := w.Project.Store.Layers
	if !h.HasRun() {
		return layers.Fold(h.Layers())
	}
	own, err := backend.Open(w, h).Changes()
	if err != nil {
		return nil, err
	}
	return catchup.Pending(layers, h.Stack, h.CatchUp, own)
}
