package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/ops/syncing"
)

// Synced is what a Sync did. Paths are named as review.Review.Name names them.
type Synced struct {
	Workspace string   `json:"workspace"`
	Step      int      `json:"step"`      // the new step; 0 if there was nothing to merge
	Merged    []string `json:"merged"`    // files that were merged cleanly
	Marked    []string `json:"marked"`    // files that now hold conflict markers
	Conflicts []string `json:"conflicts"` // conflicts that markers can't express
	Replayed  []string `json:"replayed"`  // branches whose commits are now on top of the user's
}

// Sync merges the user's newer edits and commits into the workspace, as a step. It changes no real file.
//
// Where text collides, the workspace's file gets conflict markers, and Sync returns ErrConflict together with its
// result. On a branch that both the user and the task have moved, the task's commits are first replayed on top of the
// user's. If the commits collide, the rebase stays in progress in the workspace, and Sync returns ErrConflict.
//
// conceal may be nil. Otherwise git runs with those sandbox settings, and Sync leaves alone the files that they hide.
func (w *Workspace) Sync(ctx context.Context, conceal *Sandbox) (Synced, error) {
	defer mount.Await(w.inner)
	done, err := syncing.Run(ctx, w.inner, conceal.overrides())
	return Synced(done), err
}

// Since is what the user has done since a workspace began to stand still. Sync brings that work into the workspace.
type Since struct {
	Commits int      // how many commits the user's HEAD has gained
	Files   []string // the files that have changed, relative to the project
}

// Since returns what the user has done since the workspace began to stand still, or the zero value for a workspace that
// follows the project. It takes about as long as git status.
func (w *Workspace) Since(ctx context.Context) (Since, error) {
	since, err := pending.SinceStill(ctx, w.inner)
	return Since(since), err
}
