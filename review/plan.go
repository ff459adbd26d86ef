//go:build unix

package review

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/overlay"
)

// Options say where entries belong and how to settle their conflicts.
type Options struct {
	Root string // the project
	Home string // the search for a repository around the project stops below it
	// Prefer says which side wins a conflict at a path. Nil leaves them all.
	Prefer func(path string) Side
	// Undo keeps a directory in which the user has since put something.
	Undo bool
	// Layers returns the workspace's copies of a directory, in which commits are looked up.
	Layers func(dir string) []string
	// Running means that a task is still writing the entries.
	Running bool
	// Env is the environment that git runs in; default this process's.
	Env []string
	// Progress is called while files are compared and inspected, from any goroutine.
	Progress func(done, total int)
}

// New returns a Review with no changes.
func New(o Options) *Review {
	return &Review{
		Root:     o.Root,
		repo:     gitstate.Around(o.Root, o.Home, o.Env),
		git:      &gitstate.Resolution{},
		layers:   o.Layers,
		progress: o.Progress,
	}
}

// Recorded describes entries as they were made, whatever the real files are now.
func Recorded(entries []overlay.Entry, o Options) *Review {
	r := New(o)
	r.git = gitstate.Recorded(entries)
	for i := range entries {
		e := &entries[i]
		if e.Unchanged() || e.Flags&overlay.Virtual != 0 {
			continue
		}
		c := &Change{Path: e.Path, Old: e.Before, New: e.After}
		if c.Old.Mode.IsRegular() && !c.Old.Source.Kept() {
			c.Old.Source = fsx.Source{Rel: e.Path} // if that has changed, its hash will say so
		}
		r.Changes = append(r.Changes, c)
	}
	return r
}

type planner struct {
	Options
	review  *Review
	entries []overlay.Entry
	changes map[string]*Change
}

// Plan is PlanContext without a way to cancel it.
func Plan(entries []overlay.Entry, o Options) (*Review, error) {
	return PlanContext(context.Background(), entries, o)
}

// PlanContext merges sorted entries with the real files.
func PlanContext(ctx context.Context, entries []overlay.Entry, o Options) (r *Review, err error) {
	r = New(o)
	if o.Prefer == nil {
		o.Prefer = func(string) diff.Side { return diff.Neither }
	}
	gitOptions := gitstate.Options{Prefer: o.Prefer, Undo: o.Undo, Running: o.Running}
	entries, r.git, err = r.repo.Resolve(ctx, entries, gitOptions)
	if err != nil {
		return nil, err
	}
	p := planner{Options: o, review: r, entries: entries, changes: make(map[string]*Change, len(entries))}
	changes := make([]*Change, len(entries))
	err = r.each(len(entries), func(i int) (err error) {
		if e := &entries[i]; !e.Unchanged() {
			changes[i], err = p.merge(e)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c *Change) bool { return c == nil })
	for _, c := range changes {
		p.changes[c.Path] = c
	}
	if err := p.mergeDatabases(); err != nil {
		return nil, err
	}
	changes = p.sorted(changes)
	if err := p.checkDirectories(changes); err != nil {
		return nil, err
	}
	p.addGitConflicts()
	r.Changes = p.sorted(changes)
	return r, r.noteStakes()
}

// addGitConflicts puts each conflict in git's state on a change, making one where there is none.
func (p *planner) addGitConflicts() {
	for path, why := range p.review.git.Conflicts {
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

// merge returns the change for one entry, or nil if there is nothing to do.
func (p *planner) merge(e *overlay.Entry) (*Change, error) {
	mine, st, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return nil, err
	}
	base := e.Before
	theirs := e.After
	prefer := p.Prefer(e.Path)
	c := &Change{
		Path:    e.Path,
		Old:     mine,
		New:     theirs,
		Hidden:  e.Flags&overlay.Hidden != 0,
		real:    st,
		damaged: e.Flags&overlay.Torn != 0,
	}
	if marked := markedText(e); marked != nil {
		if prefer == diff.Neither {
			c.Conflict = stillMarked
			return c, nil
		}
		theirs = settleMarkers(e, marked, prefer)
		c.New = theirs
	}
	switch {
	case mine.Same(theirs):
		return nil, nil
	case mine.Same(base):
		return c, nil
	case p.Undo && mine.Mode.IsDir() && theirs.Mode.IsDir() && !base.Mode.IsDir():
		return nil, nil // the user has brought it back already
	case mine.Mode.IsRegular() && base.Mode.IsRegular() && theirs.Mode.IsRegular():
		c.Conflict, err = mergeFile(c, base, prefer)
	default:
		c.Conflict = describe(c, base)
	}
	if c.Conflict != "" && prefer == diff.Theirs {
		c.Conflict = ""
		c.New = withUsersMode(theirs, base, mine)
	}
	keepsMine := c.Conflict != "" && prefer == diff.Mine
	changesNothing := c.Conflict == "" && mine.Same(c.New)
	if keepsMine || changesNothing {
		return nil, err
	}
	return c, err
}

// withUsersMode returns the workspace's file with the user's mode, if only the user changed that.
func withUsersMode(theirs, base, mine overlay.Version) overlay.Version {
	if theirs.Mode.IsRegular() && mine.Mode.IsRegular() && theirs.Mode == base.Mode {
		theirs.Mode = mine.Mode
	}
	return theirs
}

const stillMarked = "it still has the conflict markers that ws sync wrote"

// HasMarkers reports whether the conflict is that of an earlier sync, not yet edited away.
func (c *Change) HasMarkers() bool { return c.Conflict == stillMarked }

// markedText returns an entry's content if the markers of a sync are still in it.
func markedText(e *overlay.Entry) []byte {
	if e.Flags&overlay.Marked == 0 || !e.After.Mode.IsRegular() || e.After.Size > overlay.MaxText {
		return nil
	}
	data, err := e.After.Read()
	if err != nil || !diff.HasMarkers(data) {
		return nil // content that can't be read can't be applied either
	}
	return data
}

// settleMarkers returns one side of a marked file, which may be that there is no file.
func settleMarkers(e *overlay.Entry, marked []byte, prefer diff.Side) overlay.Version {
	settled := diff.Settle(marked, prefer)
	theirsIsNone := prefer == diff.Theirs && diff.MarksDeletion(marked)
	mineIsNone := prefer == diff.Mine && !e.Before.Mode.Exists()
	if (theirsIsNone || mineIsNone) && len(settled) == 0 {
		return overlay.Version{}
	}
	return overlay.WithData(e.After.Mode, settled)
}

// mergeFile merges mode and content, each by itself. After a conflict in text, New has markers.
func mergeFile(c *Change, base overlay.Version, prefer diff.Side) (conflict string, _ error) {
	mine := c.Old
	theirs := c.New
	mode, settled := mergeMode(base.Mode, mine.Mode, theirs.Mode, prefer)
	if !settled {
		return "you and the task both changed its mode", nil
	}
	c.Merged = true
	if theirs.SameContent(base) || theirs.SameContent(mine) {
		c.New = mine
	} else if !mine.SameContent(base) {
		conflict, err := mergeText(c, base, mode, prefer)
		if conflict != "" || err != nil {
			return conflict, err
		}
	}
	c.New.Mode = mode
	return "", nil
}

// mergeMode returns the mode that a merged file gets. It is not settled if the sides disagree and none is preferred.
func mergeMode(base, mine, theirs fsx.Mode, prefer diff.Side) (mode fsx.Mode, settled bool) {
	if theirs == base {
		return mine, true
	}
	disagree := mine != base && mine != theirs
	if disagree && prefer == diff.Mine {
		return mine, true
	}
	return theirs, !disagree || prefer != diff.Neither
}

// mergeText merges by line a file whose content both sides changed.
func mergeText(c *Change, base overlay.Version, mode fsx.Mode, prefer diff.Side) (conflict string, _ error) {
	baseText, haveBase, _ := base.Text()
	myText, mineIsText, myErr := c.Old.Text()
	theirText, theirsIsText, theirErr := c.New.Text()
	if errors.Is(theirErr, overlay.ErrDamaged) {
		c.damaged = true
	}
	if myErr != nil && !errors.Is(myErr, overlay.ErrDamaged) {
		return "", myErr
	}
	c.Merged = false
	if !mineIsText || !theirsIsText {
		return "you and the task both changed it, and it is binary or too large to merge", nil
	}
	if !haveBase {
		return "you and the task both changed it, and the version you both started from was not kept", nil
	}
	merged, overlaps := diff.Merge(baseText, myText, theirText, prefer)
	c.New = overlay.WithData(mode, merged)
	c.Merged = true
	if overlaps > 0 && prefer == diff.Neither {
		return "you and the task changed the same lines", nil
	}
	return "", nil
}

func describe(c *Change, base overlay.Version) string {
	switch mine, theirs := c.Old.Mode, c.New.Mode; {
	case c.Hidden && mine.Exists():
		return "it was hidden from the task, which made its own"
	case base.Unknown && !mine.Exists():
		return "you deleted it while the task was changing it"
	case base.Unknown:
		return "you changed it while the task ran, and what the task started from is not known"
	case mine.IsDir() && theirs.IsDir():
		return "you and the task gave it different modes"
	case !base.Mode.Exists():
		return "you and the task both added it"
	case !mine.Exists():
		return "you deleted it or its directory, and the task changed it"
	case !theirs.Exists():
		return "you changed it, and the task deleted it"
	}
	return "you and the task both changed it, in ways that can't be merged"
}
