package pending

import (
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/state/ground"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// count returns the number of changes among entries. A directory is not counted on top of changes beneath it.
func count(entries []overlay.Entry) (changes int) {
	next := "" // the path of the next change in sorted order
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		if e.Unchanged() {
			continue
		}
		if !fsx.Beneath(next, e.Path) {
			changes++
		}
		next = e.Path
	}
	return changes
}

// countForUser is count as a user is told it: all that is pending in git directories is one change.
func countForUser(repo gitrepo.Repo, entries []overlay.Entry) int {
	isOfGit := func(e overlay.Entry) bool { return repo.Owner(e.Path, true) != "" }
	files := count(slices.DeleteFunc(slices.Clone(entries), isOfGit))
	if hasGitState(repo, entries) {
		return files + 1
	}
	return files
}

// countOutside counts the changes outside the project, which only an apply with --outside takes.
func countOutside(entries []overlay.Entry, scopes *plan.Plan) int {
	var outside []overlay.Entry
	for i := range entries {
		if scopes.ScopeOf(entries[i].Path, true) == plan.Outside {
			outside = append(outside, entries[i])
		}
	}
	return count(outside)
}

// remainder returns a copy of h that holds only the entries in rest, or nil if rest has no changes.
func (s shown) remainder(w project.Workspace, h *store.Head, rest, applied []overlay.Entry) (*store.Head, error) {
	if count(rest) == 0 {
		return nil, nil
	}
	layers := w.Project.Store.Layers
	g, err := s.groundAfter(w, h, rest, applied)
	if err != nil {
		return nil, err
	}
	stack, err := layers.BuildOver(g.Floor(layers), nil, rest)
	if err != nil {
		return nil, err
	}
	next := h.With(stack)
	next.Ground = g
	if !hasGitState(w.Project.Repo(), rest) {
		next.Dropped = nil
	}
	if gitmerge.MovedHEAD(w.Project.Repo(), rest) == nil {
		next.Branch = nil
	}
	return next, layers.Sync(stack) // the layers that it replaces were already on disk
}

// shown holds a head's entries as a review shows them, which is the form that the user's paths are matched against.
type shown struct {
	entries []overlay.Entry
	// advanced holds the entries whose bases have moved to a later commit of the user's, because the task has merged
	// that commit or rebased onto it.
	advanced []overlay.Entry
	options  plan.Options // for merging any of the entries
}

// asShown returns a head's entries as a review shows them: under the names to which the user has renamed the files, and
// without the changes that came with the user's own commits. If typed has no paths to match, that work is skipped and
// the entries are returned as they are.
func asShown(
	ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry, typed []string,
) (s shown, err error) {
	s = shown{entries: entries, options: HeadOptions(w.Project, h)}
	if len(typed) == 0 {
		return s, nil
	}
	// If the user's git gc has pruned the commits, the entries stay as they are, and the review shows those.
	advance, _ := gitmerge.FindBaseUpdate(ctx, w.Project.Repo(), entries, s.options.Ground)
	if h.OnBranch() != nil {
		u, _ := UpstreamOf(ctx, w.Project, h)
		parting, _ := PartingOf(ctx, w.Project, h, entries, u)
		advance = gitmerge.BaseUpdate{Entries: parting.Entries}
	}
	s.advanced = advance.Entries
	s.options.Ground = advance.Over(s.options.Ground)
	options := s.options
	options.Running = true // whether they could be applied is not asked
	s.entries, err = plan.UnderNewNames(ctx, overlay.Compose(entries, s.advanced), options)
	return s, err
}

// groundAfter returns the workspace's ground once only the entries in rest are left. applied holds the entries that
// have become real, which count as the user's files from then on.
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
