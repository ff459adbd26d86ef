package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Options say which project some entries belong to, and how to settle their conflicts. Only Root is required.
type Options struct {
	Root string // the project's real directory
	Home string // the search for a repository around the project stops below this directory
	// Prefer returns the side that wins a conflict at a path. If it is nil, every conflict stays.
	Prefer func(path string) diff.Side
	// Undo means that the entries reverse an apply. A directory in which the user has since put something then stays,
	// and is no conflict.
	Undo bool
	// Layers returns the workspace's copies of a git directory, in which the task's commits are looked up.
	Layers func(dir string) []string
	// Running means that a task is still writing the entries.
	Running bool
	// LeftOut reports whether a path must not change with a switch of branch.
	LeftOut func(path string) bool
	// Ground is the ground of a workspace that stands still, and otherwise nil.
	Ground gitmerge.Ground
	// Lands is set for a workspace that keeps a branch. See gitmerge.Options.
	Lands []string
	// Began is the commit that the project was on when the entries began, if that is known.
	Began string
	// Copies maps each path at which a task found a copied root to the real directory. See overlay.Relocated.
	Copies map[string]string
	// Env is the environment that git runs in, or nil for the environment of this process.
	Env []string
	// Progress is called while files are compared and inspected, from any goroutine.
	Progress func(done, total int)
}

// Empty returns a Plan with no changes. Such a plan can still tell the name and the scope of a path.
func Empty(o Options) *Plan {
	return &Plan{
		Root:      o.Root,
		Repo:      gitrepo.Around(o.Root, o.Home, o.Env),
		GitState:  &gitmerge.Resolution{},
		LayerDirs: o.Layers,
		Progress:  o.Progress,
		isUndo:    o.Undo,
	}
}

// Recorded returns a plan that shows entries as the task made them, from Before to After. It merges nothing, and does
// not compare the entries with the real files.
func Recorded(entries []overlay.Entry, o Options) *Plan {
	plan := Empty(o)
	plan.GitState = gitmerge.Recorded(plan.Repo, entries)
	for i := range entries {
		e := &entries[i]
		if e.Unchanged() {
			continue
		}
		c := &Change{Path: e.Path, Old: e.Before, New: e.After, Damaged: e.Flags&overlay.Torn != 0}
		if c.Old.Mode.IsRegular() && !c.Old.Source.Kept() {
			c.Old.Source = fsx.Source{Rel: e.Path} // if that has changed, its hash will say so
			if kept := o.inGround(e.Path); kept.SameContent(c.Old) {
				c.Old.Source = kept.Source
			}
		}
		if o.Lands != nil && markedText(e) != nil {
			c.Conflict = stillMarked
		}
		plan.Changes = append(plan.Changes, c)
	}
	return plan
}

// planner holds the state of one merge.
type planner struct {
	Options
	ctx      context.Context
	plan     *Plan
	entries  []overlay.Entry
	real     []realFile                   // by the index of the entry; filled in only if the entry changes something
	changes  map[string]*Change           // by path
	rules    map[string]gitrepo.MergeRule // how git's attributes merge each file that both sides changed
	together map[string]bool              // the paths whose changes only make sense together
	moves    [][2]string                  // the old and new paths of the renames that edits were carried across
	renamed  map[string]string            // the new names of renamed directories that the other side has added to
}

// realFile is what is at a path now.
type realFile struct {
	version overlay.Version
	stat    fsx.Stat
}

// Make merges sorted entries with the real files, and returns the plan. A conflict is no error: it is recorded on its
// Change.
func Make(ctx context.Context, entries []overlay.Entry, o Options) (*Plan, error) {
	const mostTries = 4
	for tries := 1; ; tries++ {
		p, err := runPlanner(ctx, entries, o, nil)
		if err != nil {
			return nil, err
		}
		if tries == mostTries || !slices.ContainsFunc(p.plan.Changes, p.isOvertakenObject) {
			return p.plan, p.plan.noteAtRisk()
		}
	}
}

// isOvertakenObject reports whether a change is a conflict at one of git's objects. An object is added only where the
// repository lacks it, so the user's git has written or packed objects during the merge, which must be made again.
func (p *planner) isOvertakenObject(c *Change) bool {
	return c.Conflict != "" && p.plan.Repo.KindAt(c.Path) == gitdir.Object
}

// runPlanner is the one merge, behind Make, CatchUp and UnderNewNames. For a catch-up, git is the state of git that the
// task sees. If git is nil, the merge is with the real repository.
func runPlanner(ctx context.Context, entries []overlay.Entry, o Options, git *gitmerge.View) (p *planner, err error) {
	plan := Empty(o)
	if o.Prefer == nil {
		o.Prefer = func(string) diff.Side { return diff.Neither }
	}
	p = &planner{Options: o, ctx: ctx, plan: plan, together: map[string]bool{}, renamed: map[string]string{}}
	gitOptions := gitmerge.Options{
		Prefer:  o.Prefer,
		Undo:    o.Undo,
		Running: o.Running && slices.ContainsFunc(entries, isBeingWritten), // a checkpoint is of one instant
		LeftOut: o.LeftOut,
		Ground:  o.Ground,
		Lands:   o.Lands,
		View:    git,
	}
	if git == nil {
		entries = overlay.Relocated(entries, o.Copies)
	}
	p.entries, plan.GitState, err = gitmerge.Resolve(ctx, plan.Repo, entries, gitOptions)
	if err != nil {
		return nil, err
	}
	changes, err := p.mergeEach()
	if err != nil {
		return nil, err
	}
	p.dropAutomaticJJ()
	for _, step := range []func() error{p.mergeDatabases, p.mergeRenamedFiles, p.mergeRenamedDirs} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	changes = p.sorted(changes)
	if err := p.checkDirectories(changes); err != nil {
		return nil, err
	}
	p.addGitConflicts()
	plan.Changes = p.sorted(changes)
	return p, nil
}

// mergeEach merges every path by itself, and returns the changes in order.
func (p *planner) mergeEach() ([]*Change, error) {
	p.real = make([]realFile, len(p.entries))
	err := fsx.InBatches(len(p.entries), p.readReal)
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

// readReal reads the real files of the entries from start to end-1 into p.real. Neighbouring paths share one opening of
// their directory.
func (p *planner) readReal(start, end int) (err error) {
	if p.Progress != nil {
		p.Progress(start, len(p.entries))
	}
	var found []string // the paths at which the task found something
	for i := start; i < end; i++ {
		if e := &p.entries[i]; !e.Unchanged() && e.Before.Mode.Exists() {
			found = append(found, e.Path)
		}
	}
	stats := fsx.ProbeAll(found)
	for i := start; i < end && err == nil; i++ {
		e, real := &p.entries[i], &p.real[i]
		if e.Unchanged() {
			continue
		}
		if e.Before.Mode.Exists() {
			real.stat = stats[0]
			stats = stats[1:]
		}
		if real.stat.Exists() {
			real.version, err = overlay.RealWith(e.Path, real.stat, e.Before)
		} else { // a probe does not tell a missing file from one that can't be examined
			real.version, real.stat, err = overlay.Real(e.Path, e.Before)
		}
	}
	return err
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
	p.rules, p.plan.MergeRulesError = p.plan.Repo.MergeRules(p.ctx, paths)
}

// addGitConflicts records each conflict in git's state on the change at its path, and makes a change where there is
// none.
func (p *planner) addGitConflicts() {
	for path, why := range p.plan.GitState.Conflicts {
		if p.changes[path] == nil {
			p.changes[path] = &Change{Path: path}
		}
		p.changes[path].Conflict = why
	}
}

// sorted returns the changes sorted by path. It reuses the sorted list earlier if no change has been added since, as is
// usual.
func (p *planner) sorted(earlier []*Change) []*Change {
	still := slices.DeleteFunc(earlier, func(c *Change) bool { return p.changes[c.Path] != c })
	if len(still) == len(p.changes) {
		return still
	}
	return slices.SortedFunc(maps.Values(p.changes), func(a, b *Change) int { return fsx.Compare(a.Path, b.Path) })
}

func isBeingWritten(e overlay.Entry) bool { return e.After.Unsealed }

// inGround returns the version of a file that a still workspace's ground keeps; zero if it keeps none.
func (o Options) inGround(path string) overlay.Version {
	if o.Ground == nil {
		return overlay.Version{}
	}
	v, _, _ := o.Ground(path)
	return v
}
