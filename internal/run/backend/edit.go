package backend

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Edit is a change that is made to a workspace in which no task is running, as through a mount. There is no view to
// scan, so the caller lists the changed files.
type Edit struct {
	Project *project.Project
	Files   []overlay.Entry                   // the changed files, including those of git's state
	Found   func(path string) overlay.Version // what the workspace showed before the change
	// Keep returns the entries that are worth a step. It gets them once git's state has been taken out.
	Keep func([]overlay.Entry) []overlay.Entry
}

// Commit seals the edit, which was made to the files that h's stack, catch-up and git state show.
func (e Edit) Commit(h *store.Head) (s Sealed, _ error) {
	layers := e.Project.Store.Layers
	shown := slices.Concat(h.Stack, h.CatchUp)
	parted, err := partGit(e.Project, shown, h.Git, gitmerge.Step{
		Entries:    e.Files,
		Found:      e.Found,
		HasChanged: func(string) bool { return false },
	})
	if err != nil {
		return s, err
	}
	s.Git, err = h.Git.With(layers, overlay.NewID(), parted.Storage)
	s.Entries = e.Keep(parted.Changes)
	if err != nil || len(s.Entries) == 0 {
		return s, err
	}
	covered, err := layers.Cover(shown, s.Entries)
	if err != nil {
		return s, err
	}
	s.Layer = covered[len(shown)]
	s.Entries, err = layers.Entries(s.Layer)
	return s, err
}

// MovedOut implements Origin. An edit can't move a file out of the workspace.
func (Edit) MovedOut() []string { return nil }

// keepStillFiles copies the real files that the workspace's commit can't supply, as they are now.
func (e Edit) keepStillFiles(ctx context.Context, stack overlay.Stack) (ground.Ground, error) {
	p := e.Project
	entries, err := p.Store.Layers.Fold(stack)
	if err != nil {
		return ground.Ground{}, err
	}
	copier := ground.NewCopier(p.Store.Layers)
	defer copier.Close()
	return p.Ground(ground.Hiding{}).Record(ctx, gitmerge.Checkouts(p.Repo(), entries), nil, copier.Held)
}
