package syncing

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/overlay"
)

// planStill plans the merge for a workspace that stands still. The ground moves to the latest of the user's commits
// that the workspace contains, plus the user's uncommitted edits. A file that the user's other commits have changed
// stays as it was.
func (s *syncing) planStill(ctx context.Context) (m merging, _ error) {
	p := s.workspace.Project
	options := pending.HeadOptions(p, s.head)
	advance, err := gitmerge.FindBaseUpdate(ctx, s.repo, s.entries, options.Ground)
	if err != nil {
		return m, fault.New(fault.Conflict, "the task's commits can't be compared with yours: %w", err).
			Next("ws status%s says what is in conflict", s.workspace.Flag())
	}
	m.entries = advance.Entries
	m.shelved = advance.Shelved
	options.Ground = advance.Over(options.Ground)
	apart := advance.Apart
	// A workspace that has no commit of its own can move to the user's commit.
	goesAlong := gitmerge.Operation(s.repo, s.entries) == "" &&
		(advance.HasRejoined || gitmerge.MovedHEAD(s.repo, s.entries) == nil)
	if goesAlong && (len(apart) > 0 || len(m.entries) > 0 || advance.IsElsewhere()) {
		m.entries = overlay.Compose(m.entries, advance.Rejoining(s.repo))
		apart = nil
	}
	apart = s.withRemovedParents(apart)
	entries := overlay.Compose(s.entries, m.entries)
	planned, err := plan.Make(ctx, entries, options)
	if err == nil {
		err = s.checkLeftBranch(planned, entries)
	}
	if err != nil {
		return m, err
	}
	s.inTheWay = nil
	for _, c := range planned.Conflicts() {
		if c.IsInTheWay() {
			s.inTheWay = append(s.inTheWay, planned.Name(c.Path))
		}
	}
	isLeftAlone := func(path string) bool { return s.hidden(path) || apart[path] }
	merged, err := session.Merged(ctx, s.workspace, s.head, s.mergeable(entries, apart, goesAlong), isLeftAlone)
	if err != nil {
		return m, err
	}
	m.entries = overlay.Compose(m.entries, overlay.Compose(merged, restate(planned, entries, isLeftAlone, s.done)))
	entries = overlay.Compose(s.entries, m.entries)
	if gitmerge.WhyStill(s.repo, entries) == "" {
		return m, nil
	}
	return s.withGround(ctx, m, gitmerge.Checkouts(s.repo, entries), options.Ground, apart, advance.Apart)
}

// withRemovedParents returns some paths together with their directories that the user has removed. The workspace keeps
// its files at those paths, so a merge must not take their directories away.
func (s *syncing) withRemovedParents(paths map[string]bool) map[string]bool {
	all := maps.Clone(paths)
	for path := range paths {
		for dir := fsx.Parent(path); !all[dir] && !fsx.Probe(dir).IsDir(); dir = fsx.Parent(dir) {
			all[dir] = true
		}
	}
	return all
}

// checkLeftBranch refuses the merge if the user is no longer on the branch that the task has committed on.
func (s *syncing) checkLeftBranch(planned *plan.Plan, entries []overlay.Entry) error {
	left := gitmerge.LeftBranch(s.repo, entries)
	isLeft := func(c *plan.Change) bool { return c.Path == s.repo.Common+"/"+left }
	if left == "" || !slices.ContainsFunc(planned.Conflicts(), isLeft) {
		return nil
	}
	s.done.Conflicts = append(s.done.Conflicts, planned.Name(s.repo.Common+"/"+left))
	branch := text.Path(pending.ShortName(left))
	return fault.New(fault.Conflict, "nothing was merged: the task's commits are on %s, and you are not", branch).
		Next("git switch to %s first, or keep both histories with: ws export%s --branch NAME",
			branch, s.workspace.Flag())
}

// mergeable returns the entries into which the user's changes are merged: those in the project, less the paths in
// apart. The repository's own state is included only if withOwnState is set. A submodule's state is always included,
// since it must move along with the submodule's files.
func (s *syncing) mergeable(entries []overlay.Entry, apart map[string]bool, withOwnState bool) []overlay.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e overlay.Entry) bool {
		if slices.Contains(s.repo.Dirs(), s.repo.Owner(e.Path, true)) {
			return !withOwnState && !fsx.Within(e.Path, s.repo.Dir+"/modules")
		}
		return apart[e.Path] || !fsx.Within(e.Path, s.workspace.Project.Root)
	})
}

// withGround builds the new ground and adds it to m. old is the ground so far, and the paths in apart keep their
// versions from it. committed holds the paths that the user's commits have changed.
func (s *syncing) withGround(
	ctx context.Context, m merging, checkouts []gitmerge.Checkout, old gitmerge.Ground,
	apart, committed map[string]bool,
) (merging, error) {
	layers := s.workspace.Project.Store.Layers
	strictest := s.sandbox
	tighten(&strictest, s.head)
	isHidden, hiddenErr := session.Concealed(s.workspace, strictest)
	kept, keptErr := layers.Files(s.head.Ground.Kept)
	if err := cmp.Or(hiddenErr, keptErr); err != nil {
		return m, err
	}
	source := s.workspace.Project.Ground(ground.Hiding{Hides: func(path string, _ bool) bool { return isHidden(path) }})
	more := slices.Collect(maps.Keys(committed))
	for _, e := range kept {
		if e.Flags&overlay.Inert == 0 {
			more = append(more, e.Path)
		}
	}
	// Git reports no file in which the user has taken an edit back, though a snapshot may still have the edit.
	outdated, err := source.Outdated(ctx, s.head.Ground)
	if err != nil {
		return m, err
	}
	m.hasUserEdits = slices.ContainsFunc(outdated, func(path string) bool { return !committed[path] && !apart[path] })
	copier := ground.NewCopier(layers)
	defer copier.Close()
	m.ground, err = source.Record(ctx, checkouts, more, func(path string) overlay.Version {
		was, isKept := overlay.Version{}, false
		if old != nil {
			was, isKept, _ = old(path) // on an error, the commit's version counts
		}
		was.Unknown = !isKept
		if apart[path] {
			return was
		}
		now := copier.Held(path)
		if now.Same(was) {
			return was
		}
		m.hasUserEdits = true
		now.Mtime = time.Now().UnixNano() // newer than what the task has built from the old version
		return now
	})
	return m, err
}

// hasStashMoved reports whether the user has stashed or brought back edits that matter to m, since m's base was chosen.
func (s *syncing) hasStashMoved(ctx context.Context, m merging) bool {
	if len(m.shelved) == 0 && s.repo.Value("refs/stash") == "" {
		return false
	}
	old := s.head.Ground.Files(s.workspace.Project.Store.Layers)
	now, err := gitmerge.FindBaseUpdate(ctx, s.repo, s.entries, old)
	return err == nil && !slices.Equal(now.Shelved, m.shelved)
}
