package handoff

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// An artifact has a submodule's files, but not its commits. This file keeps an artifact from pointing at such a commit.

// checkSubmodules refuses to push a workspace that points at a submodule's commit which another clone can't fetch.
func checkSubmodules(ctx context.Context, w project.Workspace, h *store.Head) error {
	repo := w.Project.Repo()
	state, err := w.Project.Store.Layers.Fold(h.Stack)
	if err != nil {
		return err
	}
	git, _, err := carry.Carry(repo, state)
	if err != nil {
		return err
	}
	stranded, err := git.Stranded(ctx, repo, state, carry.OtherClone)
	if err != nil || stranded == nil {
		return err
	}
	return fault.New(fault.Blocked, "nothing was pushed: the work points at %v, which is on none of its remotes, "+
		"and a push can't carry it", stranded).
		Next("publish that first: ws try%s git -C %s push REMOTE HEAD:refs/heads/NAME; "+
			"or if the receiver has it, use --allow submodule", w.Flag(), text.ShellWord(stranded.Path))
}
