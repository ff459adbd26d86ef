package control

import (
	"context"
	"errors"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// AtRest calls do while nothing else can change the workspace, and no layer is collected. h is nil if there is no such
// workspace.
//
// If a task is running, AtRest fails with fault.Running, unless w.WhileRunning is set. In that case it waits a moment
// for the task to be idle, pauses it, makes a checkpoint, calls do, and updates the task's view with the result.
func AtRest(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	return atRest(ctx, w, false, do)
}

// Dropping is AtRest for a command that throws work away. Only such a command deletes a file that a running task has
// open for writing.
func Dropping(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	return atRest(ctx, w, true, do)
}

func atRest(ctx context.Context, w project.Workspace, dropsWork bool, do func(h *store.Head) error) error {
	if w.WhileRunning {
		follow.Flush(ctx, w, follow.Watched)
	}
	began := time.Now()
	change := func(r *PausedRun) error {
		if err := r.awaitGit(began); err != nil {
			return err
		}
		r.dropsWork = dropsWork
		return r.changeHead(ctx, do)
	}
	return WithSettled(ctx, w, func(s Settled) error {
		if s.Running != nil && w.WhileRunning {
			onlyIfIdle := time.Since(began) < follow.LongestIdleWait
			err := whilePaused(ctx, w, s, nil, onlyIfIdle, (*PausedRun).pauseBetweenSaves, change)
			if err == sandbox.ErrNotIdle {
				return ErrBusy
			}
			return err
		}
		if s.Running != nil {
			return stillRunning(w, s.Head.Run).
				Next("add --live to go ahead while it runs; or wait for it, or stop it with: ws kill%s", w.Flag())
		}
		return w.Project.Store.KeepLayers(ctx, func() error { return do(s.Head) })
	})
}

// OnlyAtRest is AtRest for an operation that has no --live.
func OnlyAtRest(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	return WithSettled(ctx, w, func(s Settled) error {
		if s.Running != nil {
			return stillRunning(w, s.Head.Run).Next("wait for it, or stop it with: ws kill%s", w.Flag())
		}
		return w.Project.Store.KeepLayers(ctx, func() error { return do(s.Head) })
	})
}

func stillRunning(w project.Workspace, run *store.Run) *fault.Error {
	return fault.New(fault.Running, "%s is still running in workspace %q", Describe(w, run), w.Name)
}

// WhenAtRest is AtRest for a workspace whose sandbox, if it has one, is about to end. It waits for that end.
func WhenAtRest(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	return WithSettled(ctx, w, func(s Settled) error {
		if s.Running != nil {
			return ErrBusy
		}
		return w.Project.Store.KeepLayers(ctx, func() error { return do(s.Head) })
	})
}

// Abandoning is AtRest for a caller that drops the workspace. It calls do even if the last run can't be sealed.
func Abandoning(ctx context.Context, w project.Workspace, do func(h *store.Head) error) error {
	err := AtRest(ctx, w, do)
	if _, unsealable := errors.AsType[unsealableError](err); !unsealable {
		return err
	}
	return w.Project.Store.LockWorkspace(ctx, w.Name, func() error {
		s, err := read(ctx, w)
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

// Current returns the workspace's head, or nil if there is no such workspace, and whether a task is running. It takes
// no exclusive lock unless there is a dead run to seal.
func Current(ctx context.Context, w project.Workspace) (h *store.Head, running bool, _ error) {
	var s Settled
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
func observe(ctx context.Context, w project.Workspace) (Settled, error) {
	s, err := read(ctx, w)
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

// OpenView opens the view of h's run for a process outside the sandbox, such as a mount. It fails if the run has ended.
func OpenView(w project.Workspace, h *store.Head) (*fsx.Roots, error) {
	box, err := attach(w, h.Run)
	if err != nil {
		return nil, err
	}
	defer box.Close()
	return backend.Open(w, h).Roots(box.Overlay)
}

// Visit calls do while nothing else can change the workspace, and no layer is collected. h is nil if there is no such
// workspace. If a task is running, the task is paused, files is its view, and whatever do writes there counts as the
// task's change. Otherwise files is nil. changing lists the paths that do will change.
func Visit(
	ctx context.Context, w project.Workspace, changing []string, do func(h *store.Head, files *fsx.Roots) error,
) error {
	return WithSettled(ctx, w, func(s Settled) error {
		if s.Running == nil {
			return w.Project.Store.KeepLayers(ctx, func() error { return do(s.Head, nil) })
		}
		return whilePaused(ctx, w, s, nil, false, (*PausedRun).pauseAtOnce, func(r *PausedRun) error {
			files, err := r.active.Roots(r.box.Overlay)
			if err != nil {
				return err
			}
			defer files.Close()
			if err := do(s.Head, files); err != nil {
				return err
			}
			r.announce(changing)
			return nil
		})
	})
}

// HiddenFrom returns a function that reports whether a real file is hidden from h's run.
func HiddenFrom(w project.Workspace, h *store.Head) func(path string) bool {
	active := backend.Open(w, h)
	later := visibility.OfRun(w.Project, h.Run)
	return func(path string) bool { return active.Hides(path) || later.Hides(path) }
}
