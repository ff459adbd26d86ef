package session

import (
	"context"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// This file merges a workspace with the real files for a caller that runs no task, such as a mount or a sync.

// CatchUpAside returns the layers that a run of h would see, and records nothing. memo is the path of a memo file that
// belongs to the caller. If the last call was for the same stack, h must hold the layers which that call returned.
func CatchUpAside(ctx context.Context, w project.Workspace, h *store.Head, memo string) (catchup.Result, error) {
	result, err := catchUpAside(ctx, w, h, memo)
	if err != nil || !result.Ground.IsStill() || result.Ground.IsSnapshot() && result.Ground.Hiding == "" {
		return result, err
	}
	err = w.Project.Store.KeepLayers(ctx, func() (err error) {
		still := &store.Head{Stack: result.Stack, Ground: result.Ground}
		isTooMuch := fsx.Within(w.Project.Home, w.Project.Root)
		result.Ground, err = control.LayGround(ctx, w.Project.Ground(ground.Hiding{}), still, !isTooMuch)
		return err
	})
	return result, err
}

// Merged merges entries, which are some of a workspace's changes, with the real files. It returns the entries that lead
// from the real files to the result. Git's state is merged as for a workspace that follows the project.
func Merged(
	ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry, hidden func(string) bool,
) ([]overlay.Entry, error) {
	request := control.CatchUpRequest(w, h, "")
	request.Freezer.Others = request.WithClones(gitmerge.Repositories(request.Repo, entries))
	frozen, err := request.Freezer.Freeze(ctx)
	if err != nil {
		return nil, err
	}
	files, err := gitdir.Stored{Frozen: frozen.Layer}.FrozenFiles(request.Layers)
	if err != nil {
		return nil, err
	}
	state := gitmerge.View{Frozen: files, Shown: files, Follows: true}
	merged, err := plan.CatchUp(ctx, entries, request.Options, state, hidden)
	for i := range merged.Layer {
		merged.Layer[i].Flags &^= overlay.AllOrNone
	}
	return merged.Layer, err
}

func catchUpAside(ctx context.Context, w project.Workspace, h *store.Head, memo string) (catchup.Result, error) {
	request := control.CatchUpRequest(w, h, "aside")
	request.Memo = memo
	request.Last = h.CatchUp
	request.Git = h.Git
	if _, holds := request.StillFrozen(); holds && len(h.Stack) == 0 {
		return catchup.Result{Git: h.Git}, nil
	}
	result, holds := catchup.Last(ctx, request)
	if holds {
		return result, nil
	}
	// A step may adopt what is merged here, and so pass it on to tasks.
	t, err := newTask(w, Command{Argv: []string{"true"}})
	if err != nil {
		return catchup.Result{}, err
	}
	request.Hidden = func() func(string) bool { return visibility.AsOfNow(w.Project, t.policy).Hides }
	err = w.Project.Store.KeepLayers(ctx, func() (err error) {
		result, err = catchup.Make(ctx, request)
		return err
	})
	return result, err
}
