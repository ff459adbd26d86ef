package pending

import (
	"context"
	"strconv"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
)

// Since describes what the user has done since a workspace began to stand still. workspace.Since explains the fields.
type Since struct {
	Commits int
	Files   []string
}

// SinceStill returns the user's commits and edits that a still workspace has not seen. The result is zero for a
// workspace that follows the project.
func SinceStill(ctx context.Context, w project.Workspace) (since Since, _ error) {
	r, entries, err := readNow(ctx, w)
	h := r.head
	repo := w.Project.Repo()
	if err != nil || gitmerge.WhyStill(repo, entries) == "" {
		return since, err
	}
	checkouts := gitmerge.Checkouts(repo, entries)
	count, _ := repo.Git().Line(ctx, "rev-list", "--count", checkouts[0].Commit+"..HEAD") // either may be unborn
	since.Commits, _ = strconv.Atoi(count)
	g := h.Ground
	if !g.IsStill() {
		g.Still = h.Updated.UnixNano() // a task has only just made the workspace stand still
	}
	for _, path := range w.Project.Ground(ground.Hiding{}).ChangedSince(ctx, g, checkouts) {
		since.Files = append(since.Files, path[len(w.Project.Root)+1:])
	}
	return since, nil
}
