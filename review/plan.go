//go:build linux

package review

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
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
	// Progress is called while files are compared and inspected, from any goroutine.
	Progress func(done, total int)
}

// New returns a Review with no changes.
func New(o Options) *Review {
	return &Review{Root: o.Root, repo: gitstate.Around(o.Root, o.Home), git: &gitstate.Resolution{}, layers: o.Layers, progress: o.Progress}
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
	entries []overlay.Entry
	changes map[string]*Change
}

// Plan merges sorted entries with the real files.
func Plan(entries []overlay.Entry, o Options) (r *Review, err error) {
	if r = New(o); o.Prefer == nil {
		o.Prefer = func(string) diff.Side { return diff.Neither }
	}
	if entries, r.git, err = r.repo.Resolve(entries, gitstate.Options{Prefer: o.Prefer, Undo: o.Undo}); err != nil {
		return nil, err
	}
	p := planner{Options: o, entries: entries, changes: make(map[string]*Change, len(entries))}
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
	for _, c := range slices.Backward(changes) {
		if err := p.checkEmptied(c); err != nil {
			return nil, err
		}
	}
	p.keepRepositories(changes)
	for _, c := range changes {
		if err := p.checkParent(c); err != nil {
			return nil, err
		}
	}
	for path, why := range r.git.Conflicts {
		if p.changes[path] == nil {
			p.changes[path] = &Change{Path: path}
		}
		p.changes[path].Conflict = why
	}
	r.Changes = slices.DeleteFunc(changes, func(c *Change) bool { return p.changes[c.Path] != c })
	if len(r.Changes) != len(p.changes) {
		r.Changes = slices.SortedFunc(maps.Values(p.changes), func(a, b *Change) int { return fsx.Compare(a.Path, b.Path) })
	}
	return r, nil
}

// merge returns the change for one entry, or nil if there is nothing to do.
func (p *planner) merge(e *overlay.Entry) (*Change, error) {
	mine, st, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return nil, err
	}
	c := &Change{Path: e.Path, Old: mine, New: e.After, real: st, Hidden: e.Flags&overlay.Hidden != 0, damaged: e.Flags&overlay.Torn != 0}
	base, prefer := e.Before, p.Prefer(e.Path)
	if e.Flags&overlay.Marked != 0 {
		if data, isText, _ := c.New.Text(); isText && diff.HasMarkers(data) {
			if prefer == diff.Neither {
				c.Conflict = "it still has the conflict markers that ws sync wrote"
				return c, nil
			}
			c.New = overlay.WithData(c.New.Mode, diff.Settle(data, prefer))
		}
	}
	switch {
	case mine.Same(c.New):
		return nil, nil
	case mine.Same(base):
		return c, nil
	case mine.Mode.IsDir() && c.New.Mode.IsDir() && !base.Mode.IsDir():
		return nil, nil // both made it
	case mine.Mode.IsDir() && base.Mode.IsDir() && !c.New.Mode.IsDir():
		return c, nil // what counts is what is in it
	case mine.Mode.IsRegular() && base.Mode.IsRegular() && c.New.Mode.IsRegular():
		c.Conflict, err = mergeFile(c, base, prefer)
	default:
		c.Conflict = describe(c, base)
	}
	if c.Conflict != "" && prefer == diff.Theirs {
		c.Conflict, c.New = "", e.After
	}
	if c.Conflict != "" && prefer == diff.Mine || c.Conflict == "" && mine.Same(c.New) {
		return nil, err
	}
	return c, err
}

// mergeFile merges mode and content, each by itself. After a conflict in text, New has markers.
func mergeFile(c *Change, base overlay.Version, prefer diff.Side) (conflict string, _ error) {
	mine, theirs := c.Old, c.New
	mode := theirs.Mode
	if both := mine.Mode != base.Mode && mine.Mode != theirs.Mode; theirs.Mode == base.Mode || both && prefer == diff.Mine {
		mode = mine.Mode
	} else if both && prefer == diff.Neither {
		return "you and the task both changed its mode", nil
	}
	c.Merged = true
	if theirs.SameContent(base) || theirs.SameContent(mine) {
		c.New = mine
	} else if !mine.SameContent(base) {
		baseText, haveBase, _ := base.Text()
		myText, isText, err := mine.Text()
		theirText, isText2, err2 := theirs.Text()
		if c.damaged = c.damaged || errors.Is(err2, overlay.ErrDamaged); err != nil && !errors.Is(err, overlay.ErrDamaged) {
			return "", err
		}
		if c.Merged = false; !isText || !isText2 {
			return "you and the task both changed it, and it is binary or too large to merge", nil
		} else if !haveBase {
			return "you and the task both changed it, and the version you both started from was not kept", nil
		}
		merged, overlaps := diff.Merge(baseText, myText, theirText, prefer)
		if c.New, c.Merged = overlay.WithData(mode, merged), true; overlaps > 0 && prefer == diff.Neither {
			return "you and the task changed the same lines", nil
		}
	}
	c.New.Mode = mode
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
	case !base.Mode.Exists():
		return "you and the task both added it"
	case !mine.Exists():
		return "you deleted it or its directory, and the task changed it"
	case !theirs.Exists():
		return "you changed it, and the task deleted it"
	}
	return "you and the task both changed it, in ways that can't be merged"
}

// checkEmptied lets a directory go only if all that is in it goes too.
func (p *planner) checkEmptied(c *Change) error {
	if !c.Old.Mode.IsDir() || c.New.Mode.IsDir() || c.Conflict != "" {
		return nil
	}
	names, err := fsx.Disk.ReadDir(c.Path)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return p.changes[c.Path+"/"+name] != nil })
	switch prefer := p.Prefer(c.Path); {
	case len(names) == 0:
	case prefer == diff.Mine || p.Undo && !c.New.Mode.Exists():
		delete(p.changes, c.Path)
	case prefer == diff.Theirs:
		for _, name := range names {
			child, err := p.force(c.Path+"/"+name, overlay.Version{})
			if err == nil {
				err = p.checkEmptied(child)
			}
			if err != nil {
				return err
			}
		}
	default:
		c.Conflict = fmt.Sprintf("the task deleted it, but it holds %s that the task never saw (%s)", text.Count(len(names), "entry"), text.Path(names[0]))
	}
	return nil
}

// keepRepositories lets a git directory be deleted only whole: if it must stay for
// one file of the user's, then without the others that file would be useless.
func (p *planner) keepRepositories(changes []*Change) {
	for i, c := range changes {
		if fsx.Base(c.Path) != ".git" || !c.Old.Mode.IsDir() || c.New.Mode.IsDir() || p.changes[c.Path] == c {
			continue
		}
		for _, inside := range changes[i+1:] {
			if !fsx.Beneath(inside.Path, c.Path) {
				break
			}
			delete(p.changes, inside.Path)
		}
		if p.Prefer(c.Path) == diff.Neither {
			c.Conflict, p.changes[c.Path] = "this would delete a repository that you have since worked in", c
		}
	}
}

// force adds a change that the task did not make but that one of its changes needs.
func (p *planner) force(path string, v overlay.Version) (*Change, error) {
	mine, st, err := overlay.Real(path, overlay.Version{})
	p.changes[path] = &Change{Path: path, Old: mine, New: v, real: st}
	return p.changes[path], err
}

// checkParent makes sure that a new entry will have a directory to go in.
func (p *planner) checkParent(c *Change) error {
	if c.Old.Mode.Exists() || !c.New.Mode.Exists() || p.changes[c.Path] != c {
		return nil
	}
	dir := fsx.Parent(c.Path)
	if parent := p.changes[dir]; parent != nil && parent.New.Mode.IsDir() {
		return nil
	}
	st, err := fsx.Disk.Lstat(dir)
	if err != nil || st.IsDir() {
		return err
	}
	switch p.Prefer(c.Path) {
	case diff.Mine:
		delete(p.changes, c.Path)
	case diff.Theirs:
		v := overlay.Version{Mode: fsx.Dir | 0o755}
		if e := overlay.Find(p.entries, dir); e != nil && e.After.Mode.IsDir() {
			v = e.After
		}
		parent, err := p.force(dir, v)
		if err != nil {
			return err
		}
		return p.checkParent(parent)
	default:
		if c.Conflict = "you deleted the directory that it belongs in"; st.Exists() {
			c.Conflict = "you replaced the directory that it belongs in with a link or file"
		}
	}
	return nil
}
