package staged

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Shown returns the file of one of Changes as the checks see it.
func (c *Commit) Shown(change overlay.Entry) overlay.Version {
	if inView := overlay.Find(c.View, change.Path); inView != nil {
		return inView.After
	}
	if same, found := c.same[change.Path]; found {
		return same
	}
	return change.After
}

// IsEdited reports whether git says that a file has unstaged edits.
func (c *Commit) IsEdited(name string) bool {
	_, found := slices.BinarySearch(c.edited, name)
	return found
}

// IsRewritten reports whether a staged file's blob and its working file can differ in more than line endings.
func (c *Commit) IsRewritten(name string) bool { return c.conversions[name] == gitrepo.Rewritten }

func (c *Commit) buildView(ctx context.Context, working workingTree) error {
	view := map[string]overlay.Version{}
	untracked := slices.Concat(working.untracked, working.intended)
	c.edited = working.edited
	for _, name := range untracked {
		view[c.Top+"/"+strings.TrimSuffix(name, "/")] = overlay.Version{}
	}
	rewritten, err := c.addCheckout(ctx, view, slices.Concat(c.edited, working.otherMode, c.doubtful()))
	if err != nil {
		return err
	}
	c.dropEmptied(view, untracked)
	c.addIndex(view, rewritten)
	if c.IsNamed() {
		files, err := c.Findable()
		if err != nil {
			return err
		}
		maps.Copy(view, files)
	}
	for path, v := range view {
		c.View = append(c.View, overlay.Entry{Path: path, Before: overlay.Version{Unknown: true}, After: v})
	}
	overlay.Sort(c.View)
	return nil
}

// addCheckout puts in the view those of the named files that a checkout of the index would change, and returns them.
func (c *Commit) addCheckout(ctx context.Context, view map[string]overlay.Version, names []string) ([]string, error) {
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !c.committed(name) })
	if len(names) == 0 {
		return nil, nil
	}
	dir := c.scratch + "/checkout"
	args := []string{
		"checkout-index", "-z", "--stdin", "--force", "--ignore-skip-worktree-bits", "--prefix=" + dir + "/",
	}
	if _, err := c.git.Run(ctx, gitcmd.Joined(names), args...); err != nil {
		return nil, err
	}
	c.same = map[string]overlay.Version{}
	var added []string
	for _, name := range names {
		path := c.Top + "/" + name
		v, err := overlay.Describe(fsx.Source{Dir: dir, Rel: "/" + name}, fsx.Probe(dir+"/"+name))
		if err != nil {
			return nil, err
		}
		if !c.IsEdited(name) && isLike(path, v) {
			c.same[path] = v // the working file keeps its times, by which tools know what they have cached
			continue
		}
		view[path] = v
		added = append(added, name)
		for dir := fsx.Parent(path); dir != c.Top && !fsx.Probe(dir).IsDir(); dir = fsx.Parent(dir) {
			view[dir] = overlay.Version{Mode: fsx.Dir | 0o755}
		}
	}
	return added, nil
}

// isLike reports whether a working file has the content and the executable bit of v. With core.fileMode off, git
// does not report a difference in that bit.
func isLike(path string, v overlay.Version) bool {
	real, _, err := overlay.Real(path, overlay.Version{})
	return err == nil && real.SameContent(v) && (v.Mode.IsLink() || real.Mode&executable == v.Mode&executable)
}

// doubtful returns the files that git doesn't call edited, and that may not be as a checkout would write them.
func (c *Commit) doubtful() (names []string) {
	for _, e := range c.Index.Entries {
		if e.Assumed() && (!e.MayBeAbsent() || fsx.Probe(c.Top+"/"+e.Name).Exists()) {
			names = append(names, e.Name)
		}
	}
	inDoubt := make([]string, len(c.Changes))
	_ = fsx.Parallel(len(c.Changes), func(i int) error {
		e := c.Changes[i]
		name := e.Path[len(c.Top)+1:]
		if c.conversions[name] != gitrepo.AsItIs || !isLike(e.Path, e.After) {
			inDoubt[i] = name
		}
		return nil
	})
	return append(names, slices.DeleteFunc(inDoubt, func(name string) bool { return name == "" })...)
}

// addIndex puts the index that is being committed where git looks for an index, if it is not there. It clears the stat
// data of the rewritten files whose size differs from what the index records.
func (c *Commit) addIndex(view map[string]overlay.Version, rewritten []string) {
	// Git takes a file of another size for edited without reading it.
	resized := map[string]string{}
	for _, name := range rewritten {
		v := view[c.Top+"/"+name]
		for _, e := range c.Index.Lookup(name) {
			if v.Mode.IsRegular() && e.Size() != v.Size && e.Size() != 0 {
				resized[name] = e.Object
			}
		}
	}
	own := c.Dir + "/index"
	if c.IndexPath != own {
		view[own] = c.indexFile()
		view[own+".lock"] = overlay.Version{}
	}
	if len(resized) > 0 {
		view[own] = overlay.WithData(c.indexStat.Mode, c.Index.Restaged(resized, c.indexStat.Mtime))
	}
}

// dropEmptied takes out the directories that held nothing but untracked files.
func (c *Commit) dropEmptied(view map[string]overlay.Version, untracked []string) {
	dirs := map[string]bool{}
	for _, name := range untracked {
		path := c.Top + "/" + strings.TrimSuffix(name, "/")
		for dir := fsx.Parent(path); dir != c.Top && !dirs[dir]; dir = fsx.Parent(dir) {
			dirs[dir] = true
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(dirs))) {
		names, err := fsx.Disk.ReadDir(dir)
		_, inView := view[dir]
		if err != nil || inView || c.Index.Holds(dir[len(c.Top)+1:]) {
			continue
		}
		stays := func(name string) bool {
			v, inView := view[dir+"/"+name]
			return !inView || v.Mode.Exists()
		}
		if !slices.ContainsFunc(names, stays) {
			view[dir] = overlay.Version{}
		}
	}
}
