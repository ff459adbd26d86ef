package pending

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/pathspec"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// filter is what the paths given to a command stand for, when some of them may be exclusions.
type filter struct {
	named    *selection // with no names, everything is meant
	excluded *selection
}

func newFilter(w project.Workspace, typed []string, entries []overlay.Entry) (filter, error) {
	named, excluded, err := pathspec.Split(typed)
	return filter{named: selectPaths(w, named, entries), excluded: selectPaths(w, excluded, entries)}, err
}

// applyFilter returns the filter of an apply, or of the review that shows what it would do.
func applyFilter(
	ctx context.Context, w project.Workspace, typed []string, noIgnored bool, entries []overlay.Entry,
) (filter, error) {
	f, err := newFilter(w, typed, entries)
	if err != nil {
		return f, err
	}
	if noIgnored {
		f.excluded.markIgnored(ctx)
	}
	return f, f.excluded.widen()
}

// check refuses a choice that can't be acted on. As in git, an exclusion need not match anything.
func (f filter) check() error {
	if err := f.named.check(); err != nil {
		return err
	}
	return f.excluded.checkRepositories()
}

// selection returns what is named and not excluded.
func (f filter) selection() *selection {
	s := *f.named
	s.marks = make([]bool, len(s.entries))
	everything := len(f.named.typed) == 0
	for i := range s.marks {
		s.marks[i] = (everything || f.named.marks[i]) && !f.excluded.marks[i]
	}
	return &s
}

// chosen returns the entries that pass the filter.
func (f filter) chosen() []overlay.Entry {
	if len(f.named.typed) == 0 && !slices.Contains(f.excluded.marks, true) {
		return f.named.entries
	}
	return f.selection().chosen()
}

// markIgnored marks the changes that git ignores.
func (s *selection) markIgnored(ctx context.Context) {
	ignored := ignoredAmong(ctx, s.workspace.Project, s.entries)
	marked := "\x00"
	for i := range s.entries {
		path := s.entries[i].Path
		if ignored[path] && !s.entries[i].Unchanged() && !strings.HasPrefix(path, marked) {
			s.markWithin(path) // a repository in an ignored directory goes with it
			marked = path + "/"
		}
	}
	s.markDatabases()
}

// ignoredAmong returns the paths of those sorted entries that a review would give the scope Ignored.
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
	return e.Flags&overlay.Virtual == 0 && scopes.ScopeOf(e.Path, isDir) == plan.Project
}

// involvesFile reports whether an entry has anything but a directory on either side.
func involvesFile(e *overlay.Entry) bool {
	wasFile := e.Before.Mode.Exists() && !e.Before.Mode.IsDir()
	isFile := e.After.Mode.Exists() && !e.After.Mode.IsDir()
	return wasFile || isFile
}

// leavesOut reports whether a path is excluded, be it pending or not.
func (f filter) leavesOut(path string) bool {
	s := f.excluded
	at, found := position(s.entries, path)
	if found && !s.entries[at].After.Mode.IsDir() && !s.entries[at].Unchanged() {
		return s.marks[at]
	}
	file := []overlay.Entry{{Path: path, Before: overlay.Version{Unknown: true}}}
	return selectPaths(s.workspace, s.typed, file).marks[0]
}

// shown is a head's entries in the form that paths can be chosen from.
type shown struct {
	entries []overlay.Entry
	// advanced are those that now start from a later commit of the user's, which the task has taken in.
	advanced []overlay.Entry
	options  plan.Options // for merging any of the entries
}

// asShown returns a head's entries as a review shows them, if there are paths to match: under the names that the user
// has given the files, and without what came with the user's own commits.
func asShown(
	ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry, typed []string,
) (s shown, err error) {
	s = shown{entries: entries, options: HeadOptions(w.Project, h)}
	if len(typed) == 0 {
		return s, nil
	}
	// If the user's git gc has pruned the commits, the entries stay as they are, and the review shows those.
	advance, _ := gitmerge.Advanced(ctx, w.Project.Repo(), entries, s.options.Ground)
	s.advanced = advance.Entries
	s.options.Ground = advance.Over(s.options.Ground)
	options := s.options
	options.Running = true // whether they could be applied is not asked
	s.entries, err = plan.UnderNewNames(ctx, overlay.Compose(entries, s.advanced), options)
	return s, err
}
