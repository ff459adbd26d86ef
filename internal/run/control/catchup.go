package control

import (
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// CatchUpRequest returns that for a head, short of its last catch-up and of what is hidden.
func CatchUpRequest(w project.Workspace, h *store.Head, settings string) catchup.Request {
	p := w.Project
	repo := p.Repo()
	freezer := gitdir.Freezer{
		Layers:          p.Store.Layers,
		Cache:           p.Store.FrozenDir(),
		Boot:            p.Store.Boot().ID,
		Layout:          repo.Layout,
		Env:             p.Env,
		KeepsOperations: store.IsCheck(w.Name),
		AwaitApply: func(ctx context.Context) error {
			_, err := p.Store.Current(ctx) // an apply swaps its files under the lock that Current takes
			return err
		},
	}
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

// BaseOf returns the base of a workspace that begins where a HEAD is.
func BaseOf(head gitstate.HEAD) store.Base {
	return store.Base{Branch: text.Raw(head.Branch), Commit: head.Commit}
}
