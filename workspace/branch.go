package workspace

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/branching"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/moving"
	"github.com/ws/ws/internal/ops/pending"
)

// Branch says where a workspace's branch stands.
type Branch struct {
	Name     string `json:"name"`
	Upstream string `json:"upstream"` // the branch that it came from; "" if it began at a tag or a commit
	Ahead    int    `json:"ahead"`    // its commits that the upstream lacks
	Behind   int    `json:"behind"`   // the upstream's commits that it lacks
	// Merged means that it has made commits, and that the upstream has them or, after a squash, all of their changes.
	Merged bool `json:"merged"`
}

// New makes a workspace that keeps a git branch, as a linked worktree does. The branch starts at the revision from, or
// at HEAD if from is "", unless the user has the branch already. The workspace has the branch's name, with a dash for
// each slash. It has the user's ignored files, and none of their uncommitted edits.
//
// Its Sync rebases it onto the branch that it came from. Its Apply moves the branch that the user is on to its commits,
// and never switches. Its Fork starts another branch on top of it.
func (p *Project) New(ctx context.Context, branch, from string) (*Workspace, error) {
	defer mount.AwaitAll(p.inner)
	if branch == "" {
		return nil, fault.New(fault.Usage, "the branch needs a name").Next("give one, as in: ws new fix-login")
	}
	w, err := p.Workspace(branching.WorkspaceName(branch))
	if err != nil {
		return nil, err
	}
	defer p.inner.CollectSoon()
	return w, branching.New(ctx, w.inner, branch, from)
}

// KeepsBranch reports whether New made the workspace, or the one that it is a fork of.
func (w *Workspace) KeepsBranch(ctx context.Context) (bool, error) {
	state, err := w.inner.Project.Store.Current(ctx)
	return state.Head(w.Name()).OnBranch() != nil, err
}

// Rename gives the workspace a new name, and returns it under that name. Its steps, caches and undo data go along.
func (w *Workspace) Rename(ctx context.Context, name string) (*Workspace, error) {
	defer mount.AwaitAll(w.inner.Project)
	if name == "" {
		return nil, fault.New(fault.Usage, "the workspace needs a new name").Next("give one, as in: ws rename old new")
	}
	renamed, err := w.project.Workspace(name)
	if err != nil {
		return nil, err
	}
	return renamed, pending.Rename(ctx, w.inner, renamed.inner)
}

// Adopt takes over the workspaces and undo data of the project that was at the path old, and returns the workspaces'
// names. It is for a project that was copied, or moved to another disk: Open follows any other move by itself.
func (p *Project) Adopt(ctx context.Context, old string) ([]string, error) {
	return moving.Adopt(ctx, p.inner, old)
}
