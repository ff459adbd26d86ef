package pending

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/pathspec"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// filter selects entries by the paths given to a command, some of which may be exclusions such as ":!vendor".
type filter struct {
	named    *selection // if no path was named, every entry is meant
	excluded *selection
	own      ownPart
}

func newFilter(w project.Workspace, typed []string, entries []overlay.Entry) (filter, error) {
	named, excluded, err := pathspec.Split(typed)
	return filter{named: selectPaths(w, named, entries), excluded: selectPaths(w, excluded, entries)}, err
}

// applyFilter returns the filter for an apply, or for the review that shows what that apply would do.
func applyFilter(
	ctx context.Context, w project.Workspace, typed []string, noIgnored bool, entries []overlay.Entry,
) (filter, error) {
	f, err := newFilter(w, typed, entries)
	if err != nil {
		return f, err
	}
	if noIgnored {
		f.excluded.selectIgnored(ctx)
	}
	return f, f.excluded.widen()
}

// check returns an error if the paths can't be acted on. As in git, an exclusion need not match anything.
func (f filter) check() error {
	if err := f.named.check(); err != nil {
		return err
	}
	return f.excluded.checkRepositories()
}

// selection returns the entries that are named and not excluded.
func (f filter) selection() *selection {
	s := *f.named
	s.selected = make([]bool, len(s.entries))
	everything := len(f.named.typed) == 0
	for i := range s.selected {
		s.selected[i] = (everything || f.named.selected[i]) && !f.excluded.selected[i]
		s.selected[i] = s.selected[i] && (f.own.foreign == nil || !f.own.foreign.selected[i])
	}
	return &s
}

// chosen returns the entries that pass the filter.
func (f filter) chosen() []overlay.Entry {
	if len(f.named.typed) == 0 && !slices.Contains(f.excluded.selected, true) {
		return f.named.entries
	}
	return f.own.narrow(f.selection().chosen())
}

// withoutExclusions returns the filter for the named paths alone.
func (f filter) withoutExclusions() filter {
	f.excluded = selectPaths(f.named.workspace, nil, f.named.entries)
	return f
}

// selectIgnored selects the changes that git ignores.
func (s *selection) selectIgnored(ctx context.Context) {
	ignored := ignoredAmong(ctx, s.workspace.Project, s.entries)
	lastDir := "\x00"
	for i := range s.entries {
		path := s.entries[i].Path
		if ignored[path] && !s.entries[i].Unchanged() && !strings.HasPrefix(path, lastDir) {
			s.selectWithin(path) // a repository inside an ignored directory is selected too
			lastDir = path + "/"
		}
	}
	s.selectDatabases()
}

// ignoredAmong returns the paths that a review would give the scope plan.Ignored. The entries must be sorted.
func ignoredAmong(ctx context.Context, p *project.Project, entries []overlay.Entry) map[string]bool {
	scopes := plan.Empty(ReviewOptions(p, nil))
	var candidates []gitrepo.Candidate
	for i := range entries {
		e := &entries[i]
		if e.Path != p.Root && inProject(scopes, e) {
			candidates = append(candidates, gitrepo.Candidate{Path: e.Path, IsDir: !involvesFile(e)})
		}
	}
	ignored := map[string]bool{}
	for i, top := range p.Repo().Ignored(ctx, candidates) {
		if top != "" {
			ignored[candidates[i].Path] = true
		}
	}
	return ignored
}

// inProject reports whether an entry is among the project's files, ignored or not.
func inProject(scopes *plan.Plan, e *overlay.Entry) bool {
	isDir := e.Before.Mode.IsDir() || e.After.Mode.IsDir()
	return e.Flags&overlay.GitPart == 0 && scopes.ScopeOf(e.Path, isDir) == plan.Project
}

// involvesFile reports whether an entry has anything but a directory on either side.
func involvesFile(e *overlay.Entry) bool {
	wasFile := e.Before.Mode.Exists() && !e.Before.Mode.IsDir()
	isFile := e.After.Mode.Exists() && !e.After.Mode.IsDir()
	return wasFile || isFile
}

// leavesOut reports whether the filter excludes a path, whether or not the path has a pending change.
func (f filter) leavesOut(path string) bool {
	s := f.excluded
	at, found := position(s.entries, path)
	if found && !s.entries[at].After.Mode.IsDir() && !s.entries[at].Unchanged() {
		return s.selected[at]
	}
	file := []overlay.Entry{{Path: path, Before: overlay.Version{Unknown: true}}}
	return selectPaths(s.workspace, s.typed, file).selected[0]
}
