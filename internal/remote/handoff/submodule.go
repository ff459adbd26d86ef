package handoff

import (
	"context"
	"fmt"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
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

// withoutStranded returns the changes to git without those that point at a submodule's commit which only the workspace
// has. The files that are checked out still arrive, as changes that are not committed.
func (d *Departure) withoutStranded(
	ctx context.Context, state []overlay.Entry, git carry.Carried,
) (kept carry.Carried, _ error) {
	stranded, err := git.Stranded(ctx, d.repo, state, carry.ThisClone)
	if err != nil || stranded == nil {
		return git, err
	}
	d.left.Stranded = fmt.Sprintf("left out the commits and what is staged, but not the checked-out files, "+
		"as they point at %v, which can't be carried", stranded)
	// Other branches may have work that the files lack. HEAD and the index stay, so the branch of HEAD must too.
	for _, ref := range git.Refs {
		stranded, err := carry.Carried{Refs: []carry.Move{ref}}.Stranded(ctx, d.repo, state, carry.ThisClone)
		if err != nil {
			return kept, err
		}
		if stranded == nil && ref.Name != d.repo.HEAD().Branch {
			kept.Refs = append(kept.Refs, ref)
		} else {
			d.left.Stranded += "; left out what was committed on " + text.Path(ref.Name)
		}
	}
	return kept, nil
}
