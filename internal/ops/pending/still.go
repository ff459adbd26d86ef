package pending

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Since is what the user has done since a workspace came to stand still. workspace.Since explains the fields.
type Since struct {
	Commits int
	Files   []string
}

// SinceStill returns zero for a workspace that follows the project.
func SinceStill(ctx context.Context, w project.Workspace) (since Since, _ error) {
	h, _, err := control.Current(ctx, w)
	if err != nil {
		return since, err
	}
	entries, err := control.Entries(w, h)
	repo := w.Project.Repo()
	if err != nil || gitmerge.WhyStill(repo, entries) == "" {
		return since, err
	}
	checkouts := gitmerge.Checkouts(repo, entries)
	count, _ := repo.Git().Line(ctx, "rev-list", "--count", checkouts[0].Commit+"..HEAD") // either may be unborn
	since.Commits, _ = strconv.Atoi(count)
	g := h.Ground
	if !g.IsStill() {
		g.Still = h.Updated.UnixNano() // its task has only just made it so
	}
	for _, path := range w.Project.Ground(ground.Hiding{}).ChangedSince(ctx, g, checkouts) {
		since.Files = append(since.Files, path[len(w.Project.Root)+1:])
	}
	return since, nil
}

// inGround returns a file of a still workspace that no task has changed.
func inGround(
	ctx context.Context, w project.Workspace, entries []overlay.Entry, read gitmerge.Ground, path string,
) (overlay.Version, error) {
	v, isKept, err := read(path)
	if err != nil || isKept {
		return v, err
	}
	own := gitmerge.Checkouts(w.Project.Repo(), entries)[0]
	name := path[len(own.Repo.Top)+1:]
	committed, err := own.Files(ctx, []string{name})
	if v, isCommitted := committed[name]; err != nil || isCommitted {
		return v, err
	}
	v, _, err = overlay.Real(path, overlay.Version{})
	return v, err
}

// groundAfter returns what a workspace stands on once only rest is left of the entries that were shown.
// applied are those that have become real, and so are the user's files from then on.
func (s shown) groundAfter(w project.Workspace, h *store.Head, rest, applied []overlay.Entry) (ground.Ground, error) {
	p := w.Project
	repo := p.Repo()
	if !h.Ground.IsStill() || gitmerge.WhyStill(repo, rest) == "" {
		return ground.Ground{}, nil
	}
	var moved []overlay.Entry
	for _, e := range s.advanced {
		moved = append(moved, overlay.Entry{Path: e.Path, After: e.Before})
	}
	moved = slices.DeleteFunc(overlay.Compose(moved, slices.Clone(applied)), func(e overlay.Entry) bool {
		return e.After.Unknown || !fsx.Beneath(e.Path, p.Root) || repo.Owner(e.Path, true) != ""
	})
	for i := range moved {
		moved[i].Flags = 0
	}
	g, err := h.Ground.Lasting().With(p.Store.Layers, moved)
	return g, cmp.Or(err, p.Store.Layers.Sync(g.Stored()))
}
