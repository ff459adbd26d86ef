package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Options say where entries belong and how to settle their conflicts.
type Options struct {
	Root string // the project
	Home string // the search for a repository around the project stops below it
	// Prefer says which side wins a conflict at a path. Nil leaves them all.
	Prefer func(path string) diff.Side
	// Undo keeps a directory in which the user has since put something.
	Undo bool
	// Layers returns the workspace's copies of a directory, in which commits are looked up.
	Layers func(dir string) []string
	// Running means that a task is still writing the entries.
	Running bool
	// LeftOut tells the paths that are not to change with a switch of branch. It may be nil.
	LeftOut func(path string) bool
	// Ground is that of a workspace which stands still. It may be nil.
	Ground gitmerge.Ground
	// Began is the commit that the project was on when the entries began, if that is known.
	Began string
	// Copies has the real directory for each path at which a task has found a copy of one.
	Copies map[string]string
	// Env is the environment that git runs in; default this process's.
	Env []string
	// Progress is called while files are compared and inspected, from any goroutine.
	Progress func(done, total int)
}

// Empty returns a Plan with no changes.
func Empty(o Options) *Plan {
	return &Plan{
		Root:      o.Root,
		Repo:      gitrepo.Around(o.Root, o.Home, o.Env),
		GitState:  &gitmerge.Resolution{},
		LayerDirs: o.Layers,
		progress:  o.Progress,
		isUndo:    o.Undo,
	}
}

// Recorded describes entries as they were made, whatever the real files are now.
func Recorded(entries []overlay.Entry, o Options) *Plan {
	r := Empty(o)
	r.GitState = gitmerge.Recorded(r.Repo, entries)
	for i := range entries {
		e := &entries[i]
		if e.Unchanged() {
			continue
		}
		c := &Change{Path: e.Path, Old: e.Before, New: e.After, Damaged: e.Flags&overlay.Torn != 0}
		if c.Old.Mode.IsRegular() && !c.Old.Source.Kept() {
			c.Old.Source = fsx.Source{Rel: e.Path} // if that has changed, its hash will say so
		}
		r.Changes = append(r.Changes, c)
	}
	return r
}

type planner struct {
	Options
	ctx     context.Context
	plan    *Plan
	entries []overlay.Entry
	real    []realFile // one for each entry that changes something
	changes map[string]*Change
	rules   map[string]gitrepo.MergeRule // of the files that both sides changed
	tied    map[string]bool              // the paths whose changes only make sense together
	moves   [][2]string                  // the old and new paths of the renames that were followed
	renamed map[string]string            // the new names of directories that one side has put something in
}

// realFile is what is at a path now.
type realFile struct {
	version overlay.Version
	stat    fsx.Stat
}

// Make merges sorted entries with the real files.
func Make(ctx context.Context, entries []overlay.Entry, o Options) (r *Plan, err error) {
	p, err := runPlanner(ctx, entries, o, nil)
	if err != nil {
		return nil, err
	}
	return p.plan, p.plan.noteStakes()
}

// runPlanner is the one merge: for a review, for an apply or undo, and with a view for a task to see.
func runPlanner(ctx context.Context, entries []overlay.Entry, o Options, view *gitmerge.View) (p *planner, err error) {
	r := Empty(o)
	if o.Prefer == nil {
		o.Prefer = func(string) diff.Side { return diff.Neither }
	}
	p = &planner{Options: o, ctx: ctx, plan: r, tied: map[string]bool{}, renamed: map[string]string{}}
	gitOptions := gitmerge.Options{
		Prefer:  o.Prefer,
		Undo:    o.Undo,
		Running: o.Running && slices.ContainsFunc(entries, isBeingWritten), // a checkpoint is of one instant
		LeftOut: o.LeftOut,
		Ground:  o.Ground,
		View:    view,
	}
	if view == nil {
		entries = overlay.Relocated(entries, o.Copies)
	}
	p.entries, r.GitState, err = gitmerge.Resolve(ctx, r.Repo, entries, gitOptions)
	if err != nil {
		return nil, err
	}
	changes, err := p.mergeEach()
	if err != nil {
		return nil, err
	}
	p.dropSnapshots()
	for _, step := range []func() error{p.mergeDatabases, p.followRenames, p.followDirectories} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	changes = p.sorted(changes)
	if err := p.checkDirectories(changes); err != nil {
		return nil, err
	}
	p.addGitConflicts()
	r.Changes = p.sorted(changes)
	return p, nil
}

// mergeEach merges every path by itself, and returns the changes in order.
func (p *planner) mergeEach() ([]*Change, error) {
	p.real = make([]realFile, len(p.entries))
	err := p.plan.EachWithProgress(len(p.entries), func(i int) (err error) {
		if e := &p.entries[i]; !e.Unchanged() {
			p.real[i].version, p.real[i].stat, err = overlay.Real(e.Path, e.Before)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.readRules()
	changes := make([]*Change, len(p.entries))
	err = fsx.Parallel(len(p.entries), func(i int) (err error) {
		if e := &p.entries[i]; !e.Unchanged() {
			changes[i], err = p.merge(e, p.real[i])
		}
		return err
	})
	changes = slices.DeleteFunc(changes, func(c *Change) bool { return c == nil })
	p.changes = make(map[string]*Change, len(changes))
	for _, c := range changes {
		p.changes[c.Path] = c
	}
	return changes, err
}

// readRules asks git how to merge the files whose content both sides changed.
func (p *planner) readRules() {
	var paths []string
	for i := range p.entries {
		e, mine := &p.entries[i], p.real[i].version
		if e.Before.Mode.IsRegular() && !e.Unchanged() && !mine.SameContent(e.Before) && !mine.SameContent(e.After) {
			paths = append(paths, e.Path)
		}
	}
	var err error
	p.rules, err = p.plan.Repo.MergeRules(p.ctx, paths)
	if err != nil {
		p.plan.RulesError = err
	}
}

// addGitConflicts puts each conflict in git's state on a change, making one where there is none.
func (p *planner) addGitConflicts() {
	for path, why := range p.plan.GitState.Conflicts {
		if p.changes[path] == nil {
			p.changes[path] = &Change{Path: path}
		}
		p.changes[path].Conflict = why
	}
}

// sorted returns the changes in order. Usually an earlier list of them needs no sorting again.
func (p *planner) sorted(earlier []*Change) []*Change {
	still := slices.DeleteFunc(earlier, func(c *Change) bool { return p.changes[c.Path] != c })
	if len(still) == len(p.changes) {
		return still
	}
	return slices.SortedFunc(maps.Values(p.changes), func(a, b *Change) int { return fsx.Compare(a.Path, b.Path) })
}

func isBeingWritten(e overlay.Entry) bool { return e.After.Unsealed }
