package control

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// CatchUpRequest returns that for a head, short of its last catch-up and of what is hidden.
func CatchUpRequest(w project.Workspace, h *store.Head, settings string) catchup.Request {
	p := w.Project
	repo := p.Repo()
	freezer := freezerFor(w, repo)
	if h.WithoutLogins {
		freezer.WithoutLogins = policy.WithoutTokens
	}
	return catchup.Request{
		Layers:   p.Store.Layers,
		Stack:    h.Stack,
		Memo:     w.Folder().Memo(),
		Ground:   h.Ground,
		Source:   func() ground.Source { return p.Ground(ground.Hiding{}) },
		Freezer:  freezer,
		Repo:     repo,
		Options:  plan.Options{Root: p.Root, Home: p.Home, Env: p.Env, Began: h.Base.Commit},
		Settings: settings,
	}
}

func freezerFor(w project.Workspace, repo gitrepo.Repo) gitdir.Freezer {
	s := w.Project.Store
	return gitdir.Freezer{
		Layers:          s.Layers,
		Cache:           s.FrozenDir(),
		Boot:            s.Boot().ID,
		Layout:          repo.Layout,
		Env:             w.Project.Env,
		KeepsOperations: store.IsCheck(w.Name),
		AwaitApply: func(ctx context.Context) error {
			_, err := s.Current(ctx) // an apply swaps its files under the lock that this takes
			return err
		},
	}
}

// BaseOf returns the base of a workspace that begins where a HEAD is.
func BaseOf(head gitstate.HEAD) store.Base {
	return store.Base{Branch: text.Raw(head.Branch), Commit: head.Commit}
}

// addStep puts a sealed step on a head: as much of the catch-up as the step has built on, the step's own layer,
// git's state as the step left it, and the ground. The caller keeps layers from being collected.
func addStep(
	ctx context.Context, w project.Workspace, h *store.Head, active *backend.Active, made backend.Sealed,
) (err error) {
	h.Git = made.Git
	if made.Layer.ID == "" {
		return nil
	}
	const mostMoves = 100 // a finding stops the whole apply, however many there are
	moved := slices.Concat(h.MovedOut, text.Convert[text.Raw](active.MovedOut()))
	slices.Sort(moved)
	moved = slices.Compact(moved)
	h.MovedOut = moved[:min(len(moved), mostMoves)]
	below, err := catchup.Adopt(w.Project.Store.Layers, h.Stack, h.CatchUp, made.Entries)
	if err != nil {
		return err
	}
	h.Stack = append(slices.Clip(below), made.Layer)
	h.Ground, err = active.Ground(ctx, h.Ground, h.Stack, made)
	return err
}
