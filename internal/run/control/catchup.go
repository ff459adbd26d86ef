package control

import (
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// CatchUpRequest returns the request that catches h up with the project. settings is catchup.Request.Settings. The
// caller sets Hidden, and also Last and Git if the previous catch-up can be relied on.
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
	var clones []string
	if h.WithoutLogins {
		freezer.Censor = censorFor(p, text.Convert[string](h.Strictest.Hide))
		clones = text.Convert[string](h.Git.Others)
	}
	return catchup.Request{
		Layers:   p.Store.Layers,
		Stack:    h.Stack,
		Memo:     w.Folder().Memo(),
		Ground:   h.Ground,
		IsBranch: h.Branch != nil,
		Source:   func() ground.Source { return p.Ground(ground.Hiding{}) },
		Freezer:  freezer,
		Clones:   clones,
		Repo:     repo,
		Options:  plan.Options{Root: p.Root, Home: p.Home, Env: p.Env, Began: h.Base.Commit},
		Settings: settings,
	}
}

// BaseOf returns the store.Base of a workspace whose first changes are made at the given HEAD.
func BaseOf(head gitstate.HEAD) store.Base {
	return store.Base{Branch: text.Raw(head.Branch), Commit: head.Commit}
}
