//go:build linux

package session

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/ws/ws/internal/catchup"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/view"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// catchUp gives the task's head layers that are known to be whole, and that show
// what applying them would give. last is the head as it was recorded, or nil.
// With hopeful it takes the previous catch-up, and leaves it to t.checkCatchUp to say if that will do.
func (t *task) catchUp(ctx context.Context, last *store.Head, v view.View, hopeful bool) error {
	s, h := t.project.Store, t.head
	repo := t.project.Repo()
	h.Boot = s.Boot()
	if len(h.Stack) == 0 {
		h.Base = BaseOf(repo)
	}
	if len(h.Stack) == 0 && !repo.UsesTables() {
		t.memoCheck.stop()
		_ = fsx.Disk.Remove(t.workspace.Live().Memo()) // if an apply has left one, each run would check it for nothing
		return nil
	}
	request := catchUpRequest(t.workspace, h, t.settingsHash())
	request.Hidden = v.Concealed
	if last != nil && !last.Boot.Differs(h.Boot) {
		request.Last = last.CatchUp
	} else if err := s.Layers.Verify(h.Stack); err != nil {
		return err // a task that built on a torn file would seal the damage in, with a hash that fits
	}
	if hopeful {
		previous := t.memoCheck.previous()
		if result, fits := previous.For(request); fits {
			h.CatchUp = result.CatchUp
			t.conflicts = result.Conflicts
			t.catchUpHolds = previous.Holds
			return nil
		}
	}
	t.memoCheck.stop()
	return s.Pin(ctx, func() error {
		result, err := t.viewLayers(ctx, request)
		if err != nil {
			return err
		}
		h.Stack = result.Stack
		h.CatchUp = result.CatchUp
		t.conflicts = result.Conflicts
		if slices.Equal(h.Stack, request.Stack) && slices.Equal(h.CatchUp, request.Last) {
			return nil
		}
		// The run's own record may be a long copy away, and collections can't wait for that.
		return s.Update(ctx, func(l *store.Ledger) error {
			err := l.Record(store.Set{Workspace: t.workspace.Name, Head: h})
			if err == nil {
				h.Since = l.Head(t.workspace.Name).Since
			}
			return err
		})
	})
}

// errOutdated means that the project has changed since the catch-up that a sandbox was set up with.
var errOutdated = errors.New("the view is out of date")

// checkCatchUp makes sure of a catch-up that was only hoped to do.
func (t *task) checkCatchUp() error {
	holds := t.catchUpHolds
	t.catchUpHolds = nil
	if holds != nil && !holds() {
		return errOutdated
	}
	return nil
}

// catchUpRequest returns that for a head, short of its last catch-up and of what is hidden.
func catchUpRequest(w project.Workspace, h *store.Head, settings string) catchup.Request {
	p := w.Project
	return catchup.Request{
		Layers:   p.Store.Layers,
		Stack:    h.Stack,
		Memo:     w.Live().Memo(),
		Repo:     p.Repo(),
		Options:  review.Options{Root: p.Root, Home: p.Home, Env: p.Env, Began: h.Base.Commit},
		Settings: settings,
	}
}

func (t *task) viewLayers(ctx context.Context, request catchup.Request) (catchup.Result, error) {
	if store.IsInternal(t.workspace.Name) {
		// A check is to see exactly what it judges.
		stack, err := request.Layers.Tidy(request.Stack)
		return catchup.Result{Stack: stack}, err
	}
	result, err := catchup.Make(ctx, request)
	if errors.Is(err, fs.ErrPermission) {
		return result, fault.New(fault.Failed, "workspace %q can't catch up with the project: %w",
			t.workspace.Name, err).
			Next("make that readable, or drop its pending change with: ws discard%s PATH", t.workspace.Flag())
	}
	return result, err
}

// BaseOf returns where a repository's HEAD is; zero if there is none, or that can't be told.
func BaseOf(repo gitstate.Repo) store.Base {
	if repo.Top == "" {
		return store.Base{}
	}
	at, _ := repo.Position() // it is only shown, and helps to find renames
	return store.Base{Branch: text.Raw(at.Branch), Commit: at.Commit}
}

// adopting calls record with the layers that a sealed run's own goes on: those
// of the head, and as much of its catch-up as the run has built on.
func adopting(
	ctx context.Context, w project.Workspace, h *store.Head, sealed sealedRun, record func(overlay.Stack) error,
) error {
	if len(h.CatchUp) == 0 || sealed.layer.ID == "" {
		return record(h.Stack)
	}
	s := w.Project.Store
	return s.Pin(ctx, func() error {
		stack, err := catchup.Adopt(s.Layers, h.Stack, h.CatchUp, sealed.entries)
		if err != nil {
			return err
		}
		return record(stack)
	})
}
