package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/ops/syncing"
)

// Synced is what a Sync did. The lists hold names as review.Review.Name gives them.
type Synced struct {
	Workspace string   `json:"workspace"`
	Step      int      `json:"step"` // 0 if there was nothing to merge
	Merged    []string `json:"merged"`
	Marked    []string `json:"marked"`    // these now hold conflict markers
	Conflicts []string `json:"conflicts"` // these conflict and can't hold markers
	Replayed  []string `json:"replayed"`  // the branches whose commits are now on top of the user's
}

// Sync merges the user's newer edits into the workspace, as a step. Conflicts in
// text get markers there, and make it return ErrConflict along with its result.
// On a branch that both have moved, the task's commits are first replayed on the
// user's. If they collide, the rebase stays in progress there, with ErrConflict.
//
// Git runs in the sandbox conceal, and files that it would hide are left alone; it may be nil.
func (w *Workspace) Sync(ctx context.Context, conceal *Sandbox) (Synced, error) {
	done, err := syncing.Run(ctx, w.inner, conceal.overrides())
	return Synced(done), err
}

// Since is what you have done since a workspace came to stand still. Sync brings it in.
type Since struct {
	Commits int      // on your HEAD
	Files   []string // that differ, relative to the project
}

// Since returns zero for a workspace that follows the project. It costs a git status.
func (w *Workspace) Since(ctx context.Context) (Since, error) {
	since, err := pending.SinceStill(ctx, w.inner)
	return Since(since), err
}
