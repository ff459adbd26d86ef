package plan

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Reversal describes one step that is to be taken out of a workspace. All its lists are sorted.
type Reversal struct {
	Step []overlay.Entry // the files that the step changed
	Then []overlay.Entry // the workspace's entries just after the step
	Now  []overlay.Entry // the workspace's entries now
	// Beneath returns the user's version of a path, which a task sees where the workspace has no change.
	Beneath func(path string) (overlay.Version, error)
	// IsOutput reports whether a build makes a file. An output that can't be merged stays as it is, and is no conflict:
	// its sources get newer times, so the next build replaces it.
	IsOutput func(path string, v overlay.Version) bool
}

// Revert plans the changes to a workspace's own files that take back one step. It is the usual merge with other sides:
// the base is what the step left, "theirs" is what the step found, and "mine" is the workspace's file as it is now.
// Each Change leads from the workspace's present version to its next. stale names the outputs that stay as they are.
func Revert(ctx context.Context, r Reversal, o Options) (_ *Plan, stale []string, _ error) {
	v := reverter{Reversal: r, plan: Empty(o), changes: map[string]*Change{}}
	if err := v.mergeEach(ctx); err != nil {
		return nil, nil, err
	}
	for _, step := range []func() error{v.followStepsRenames, v.followLaterRenames, v.checkDatabases, v.checkTree} {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	v.plan.Changes = slices.DeleteFunc(v.sorted(), func(c *Change) bool {
		return c.Conflict == "" && c.Old.Same(c.New) && !c.Old.HasOtherAttrs(c.New)
	})
	return v.plan, v.stale, nil
}

// reverter holds the state of one Revert.
type reverter struct {
	Reversal
	plan    *Plan
	rules   map[string]gitrepo.MergeRule
	stale   []string
	changes map[string]*Change // by path; a path that stays as it is has a change too, whose New is its Old
}

func (v *reverter) sorted() []*Change {
	return slices.SortedFunc(maps.Values(v.changes), func(a, b *Change) int { return fsx.Compare(a.Path, b.Path) })
}

// present returns the version that the workspace has at a path now.
func (v *reverter) present(path string) (overlay.Version, error) {
	if e := overlay.Find(v.Now, path); e != nil && !e.Unchanged() {
		return e.After, nil
	}
	return v.Beneath(path)
}

func (v *reverter) mergeEach(ctx context.Context) error {
	var edited []string
	for _, e := range v.Step {
		mine, err := v.present(e.Path)
		if err != nil {
			return err
		}
		v.changes[e.Path] = &Change{Path: e.Path, Old: mine}
		if mine.Mode.IsRegular() && !mine.SameContent(e.After) {
			edited = append(edited, e.Path)
		}
	}
	v.rules, v.plan.MergeRulesError = v.plan.Repo.MergeRules(ctx, edited)
	for _, e := range v.Step {
		c := v.changes[e.Path]
		if err := v.merge(c, e.After, e.Before); err != nil {
			return err
		}
		if c.Conflict != "" && (v.IsOutput(c.Path, c.Old) || !c.Old.Mode.Exists() && v.IsOutput(c.Path, e.After)) {
			*c = Change{Path: c.Path, Old: c.Old, New: c.Old}
			v.stale = append(v.stale, v.plan.Name(c.Path))
		}
	}
	return nil
}

// merge sets c.New, or c.Conflict, for a file that the step changed from the version found to the version left.
func (v *reverter) merge(c *Change, left, found overlay.Version) error {
	mine := c.Old
	c.New = found
	switch {
	case found.Unknown:
		c.Conflict = "you changed it while the step ran, and what the step started from is not known"
	case mine.Same(left):
	case mine.Same(found), mine.Mode.IsDir() && !left.Mode.IsDir() && found.Mode.IsDir():
		c.New = mine
	case mine.Mode.IsDir() && left.Mode.IsDir() && !found.Mode.IsDir(): // only its mode has changed since
	case !mine.Mode.Exists() && left.Mode.IsDir() && found.Mode.IsDir():
		c.New = mine
	case !mine.Mode.Exists():
		c.Conflict = "it has been deleted since"
	case !left.Mode.Exists():
		c.Conflict = "the step deleted it, and there is another now"
	case !found.Mode.Exists():
		c.Conflict = "the step added it, and it has changed since"
	case mine.Mode.IsRegular() && left.Mode.IsRegular() && found.Mode.IsRegular():
		conflict, err := mergeFile(c, left, v.rules[c.Path], diff.Neither)
		if conflict != "" {
			c.Conflict = "it has changed since, in a way that can't be merged"
		}
		if conflict != "" && c.Merged {
			c.Conflict = "the same lines have changed since"
		}
		return err
	default:
		c.Conflict = "it has changed since, in a way that can't be merged"
	}
	return nil
}

// followStepsRenames takes later edits along when a file that the step renamed gets its old name back.
func (v *reverter) followStepsRenames() error {
	var deleted, added []*Change
	for _, e := range v.Step {
		c := v.changes[e.Path]
		if e.Before.Size > 0 && !e.After.Mode.Exists() && !c.Old.Mode.Exists() {
			deleted = append(deleted, &Change{Path: e.Path, Old: e.Before})
		} else if e.After.Size > 0 && !e.Before.Mode.Exists() && !e.Before.Unknown {
			added = append(added, &Change{Path: e.Path, New: e.After})
		}
	}
	if !slices.ContainsFunc(added, func(c *Change) bool { return v.changes[c.Path].Conflict != "" }) {
		return nil
	}
	for oldName, newName := range newNames(deleted, added) {
		renamed := v.changes[newName]
		if renamed.Conflict == "" {
			continue
		}
		merged := &Change{Path: newName, Old: renamed.Old}
		err := v.merge(merged, overlay.Find(v.Step, newName).After, overlay.Find(v.Step, oldName).Before)
		if err != nil {
			return err
		}
		renamed.Conflict = merged.Conflict
		v.changes[oldName].New = merged.New
	}
	return nil
}

// followLaterRenames takes the step's edits out of the files that have got other names since.
func (v *reverter) followLaterRenames() error {
	var missing, added []*Change
	for _, e := range v.Step {
		if e.After.Size > 0 && !v.changes[e.Path].Old.Mode.Exists() && !v.IsOutput(e.Path, e.After) {
			missing = append(missing, &Change{Path: e.Path, Old: e.After})
		}
	}
	for _, e := range v.Now {
		then := overlay.Find(v.Then, e.Path)
		mayBeNew := (!e.Before.Mode.Exists() || e.Flags&overlay.Rebased != 0) && !e.Unchanged() && !e.IsGitPart()
		if mayBeNew && e.After.Size > 0 && v.changes[e.Path] == nil && (then == nil || !then.After.Mode.Exists()) {
			added = append(added, &Change{Path: e.Path, New: e.After})
		}
	}
	for oldName, newName := range newNames(missing, added) {
		e := overlay.Find(v.Step, oldName)
		if !e.Before.Mode.IsRegular() {
			v.changes[oldName].Conflict = "the step added it, and it has been renamed to " + v.shown(newName)
			continue
		}
		c := &Change{Path: newName, Old: overlay.Find(v.Now, newName).After}
		if err := v.merge(c, e.After, e.Before); err != nil {
			return err
		}
		v.changes[newName] = c
		v.changes[oldName] = &Change{Path: oldName}
	}
	return nil
}

func (v *reverter) shown(path string) string { return text.Path(v.plan.Name(path)) }

// checkDatabases lets a SQLite database go back only if all its files are as the step left them.
func (v *reverter) checkDatabases() error {
	for _, e := range v.Step {
		c := v.changes[e.Path]
		database := overlay.DatabaseOf(v.Step, e.Path)
		if database == "" || c.Conflict == "" && c.Old.Same(e.Before) {
			continue
		}
		for _, suffix := range sqlite.Suffixes {
			path := database + suffix
			left := overlay.Find(v.Then, path)
			now, err := v.present(path)
			if err == nil && left == nil {
				left = &overlay.Entry{}
				left.After, err = v.Beneath(path)
			}
			if err != nil {
				return err
			}
			if !(databaseFile{suffix: suffix}).same(left.After, now) {
				c.Conflict = "this SQLite database has changed since, and its files go together"
			}
		}
	}
	return nil
}

// checkTree makes the changes add up to a tree. A directory that the step made stays if it has got other files since.
func (v *reverter) checkTree() error {
	changes := v.sorted()
	for _, c := range slices.Backward(changes) {
		if c.Conflict != "" || !c.Old.Mode.IsDir() || c.New.Mode.IsDir() {
			continue
		}
		name, err := v.remainingIn(c.Path)
		switch {
		case err != nil:
			return err
		case name == "":
		case c.New.Mode.Exists() || fsx.Base(c.Path) == ".git":
			c.Conflict = "the step made this directory, and it has got " + text.Path(name) + " since"
		default:
			c.New = c.Old
		}
	}
	for _, c := range changes {
		if c.Conflict != "" || c.Old.Mode.Exists() || !c.New.Mode.Exists() {
			continue
		}
		parent, err := v.next(fsx.Parent(c.Path))
		if err != nil {
			return err
		}
		if !parent.Mode.IsDir() {
			c.Conflict = "its directory has been deleted since"
		}
	}
	return nil
}

// next returns the version that the workspace will have at a path. A conflict counts as settled by the revert, so that
// it causes no further conflicts.
func (v *reverter) next(path string) (overlay.Version, error) {
	if c := v.changes[path]; c != nil {
		return c.New, nil
	}
	return v.present(path)
}

// remainingIn returns the name of something that will still be in a directory, or "" if the directory will be empty.
func (v *reverter) remainingIn(dir string) (_ string, err error) {
	var names []string
	if fsx.Probe(dir).IsDir() {
		names, err = fsx.Disk.ReadDir(dir)
	}
	for _, e := range overlay.Beneath(v.Now, dir) {
		if fsx.Parent(e.Path) == dir && !e.IsGitPart() {
			names = append(names, fsx.Base(e.Path))
		}
	}
	for _, name := range names {
		next, failure := v.next(dir + "/" + name)
		if err = errors.Join(err, failure); next.Mode.Exists() {
			return name, err
		}
	}
	return "", err
}
