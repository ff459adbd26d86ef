package pending

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Log returns the workspace's steps, first to last.
func Log(ctx context.Context, w project.Workspace) ([]store.Step, error) {
	h, _, err := control.Current(ctx, w)
	if err != nil {
		return nil, err
	}
	return w.Project.Store.Steps(ctx, h)
}

func noStepError(w project.Workspace, step, steps int) error {
	return fault.New(fault.Usage, "workspace %q has %s, so no step %d", w.Name, text.Count(steps, "step"), step).
		Next("ws log%s lists them", w.Flag())
}

// Rewind takes the workspace back to its state just after a step. Step 0 is the state before the first step.
func Rewind(ctx context.Context, w project.Workspace, step int) error {
	s := w.Project.Store
	if !s.Known() {
		return w.Missing()
	}
	return control.Dropping(ctx, w, func(h *store.Head) error {
		if h == nil {
			return w.Missing()
		}
		steps, err := s.Steps(ctx, h)
		if err != nil {
			return err
		}
		if step < 0 || step > len(steps) {
			return noStepError(w, step, len(steps))
		}
		if h.Branch != nil {
			step = max(step, 1) // that step is ws new
		}
		target := &store.Head{Since: h.Since}
		if step > 0 {
			target = steps[step-1].Head
		}
		if target.Tip == h.Tip && slices.Equal(target.Stack, h.Stack) {
			return nil
		}
		target = s.Revived(target)
		if h.Branch != nil && target.Branch != nil && target.Branch.Name != h.Branch.Name {
			target, err = stacked(w.Project, target, h.Branch.Name) // the step is from before a fork
		}
		if err != nil {
			return err
		}
		keepExports(target, h)
		target.KeepImages(h)
		return s.Record(ctx, store.Rewound{Workspace: w.Name, To: target, Was: h})
	})
}

// keepExports tells an earlier head of the exports since, which a rewind does not take back. It leaves out an export
// with commits of the user's that the earlier head lacks. The next export would otherwise replace that as its own.
func keepExports(earlier, now *store.Head) {
	for _, e := range now.Exports {
		if e.Users == earlier.ExportTo(string(e.Branch)).Users {
			earlier.NoteExport(e)
		}
	}
}

// Fork copies a workspace to a new name. If a task is running, the copy has what the task has done so far. If the
// workspace keeps a branch, the copy gets a branch of its own name, on top of that one.
func Fork(ctx context.Context, from, to project.Workspace) error { return fork(ctx, from, to, false) }

// ForkBeside is Fork, except that the copy's branch has the same upstream as the original's.
func ForkBeside(ctx context.Context, from, to project.Workspace) error {
	return fork(ctx, from, to, true)
}

func fork(ctx context.Context, from, to project.Workspace, isBeside bool) error {
	s := from.Project.Store
	// A workspace at rest is on its way to the disk already, and waiting for that would take as long as it is large.
	_, isRunning, err := control.CheckpointWithoutSync(ctx, from, "", nil)
	if err == nil && isRunning {
		err = s.Persist(ctx, from.Name)
	}
	if err != nil {
		return err
	}
	return s.LockWorkspace(ctx, to.Name, func() error {
		var copied *store.Head
		err := s.KeepLayers(ctx, func() (err error) {
			copied, err = copyOf(ctx, from, to.Name, isBeside)
			if err != nil {
				return err
			}
			return s.Update(ctx, func(l *store.Ledger) error {
				if l.Head(to.Name) != nil {
					return NameTaken(to.Name)
				}
				if err := passOnDenials(l, from.Name, to.Name); err != nil {
					return err
				}
				return l.Record(store.Forked{Workspace: to.Name, From: from.Name, Head: copied})
			})
		})
		if err != nil {
			return err
		}
		defer s.SyncSoon()
		if err := backend.Inherit(from, to, copied.Images); err != nil {
			from.Project.Notify(fmt.Sprintf("workspace %q starts without some of the caches of %q: %v",
				to.Name, from.Name, err))
		}
		return nil
	})
}

// passOnDenials denies in a fork the hosts that the user has denied in its origin. It comes before the fork's record,
// so that no crash leaves a fork without them.
func passOnDenials(l *store.Ledger, from, to string) error {
	for _, request := range l.Requests(from) {
		if request.Verdict != store.HostDenied {
			continue
		}
		if err := l.Rule(to, request); err != nil {
			return err
		}
	}
	return nil
}

// copyOf returns the head for a fork of a workspace.
func copyOf(ctx context.Context, w project.Workspace, name string, isBeside bool) (*store.Head, error) {
	state, err := w.Project.Store.Current(ctx)
	h := state.Head(w.Name) // nil makes a copy of no changes
	copied := h.With(h.Layers())
	copied.Exports = nil
	if err != nil || h.OnBranch() == nil || state.Head(name) != nil {
		return copied, err
	}
	entries, err := w.Project.Store.Layers.Fold(h.Stack)
	if err := cmp.Or(err, CheckBranchAtRest(w, h, entries), CheckNewBranch(ctx, w.Project, name, false)); err != nil {
		return nil, err
	}
	copied, err = stacked(w.Project, copied, text.Raw("refs/heads/"+name))
	if err == nil && isBeside {
		copied.Branch.Upstream = h.Branch.Upstream
	}
	return copied, err
}

// NameTaken returns the error for a new workspace whose name is already in use.
func NameTaken(name string) error {
	return fault.New(fault.Usage, "there is already a workspace %q", name).
		Next("choose another name, or: ws discard -w %s", name)
}
