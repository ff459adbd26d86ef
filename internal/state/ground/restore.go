package ground

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// largestKept is the size of the largest untracked file that a ground keeps a copy of. A larger file is treated as
// ignored.
const largestKept = overlay.MaxText

// Record returns the ground for a workspace on the real files that stands still from now on. It keeps the files that
// differ from the commits in checkouts. held returns the version that the task's view has at a path, beneath the
// workspace's own layers. more lists paths where that version may differ from the commit, though the real file does
// not.
func (s Source) Record(
	ctx context.Context, checkouts []gitmerge.Checkout, more []string, held func(path string) overlay.Version,
) (Ground, error) {
	var entries []overlay.Entry
	leave := func(path string) {
		marker := overlay.Version{Mode: fsx.Dir | 0o700}
		entries = append(entries, overlay.Entry{Path: path, After: marker, Flags: overlay.Inert})
	}
	d := s.differences(ctx, checkouts, nil)
	for _, path := range d.leftAlone {
		leave(path)
	}
	modes := trackedModes(checkouts, nil)
	usual := commonest(modes)
	for _, path := range s.inProject(slices.Concat(d.tracked, d.untracked, more, usual.exceptions(modes))) {
		st := fsx.Probe(path)
		_, isUntracked := slices.BinarySearchFunc(d.untracked, path, fsx.Compare)
		if fsx.WithinAny(path, d.leftAlone) {
			continue
		}
		if s.Hiding.Hides(path, st.IsDir()) || isUntracked && st.Size > largestKept {
			leave(path)
		} else if v := held(path); !v.Unknown {
			entries = append(entries, overlay.Entry{Path: path, After: v})
		}
	}
	overlay.Sort(entries)
	return Ground{Still: time.Now().UnixNano(), Usual: usual}.With(s.Layers, entries)
}

// inProject sorts paths, and drops those that no ground can hold.
func (s Source) inProject(paths []string) []string {
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return !fsx.Beneath(path, s.root()) || s.isExcluded(path) || s.Repo.Owner(path, false) != ""
	})
	slices.SortFunc(paths, fsx.Compare)
	return slices.Compact(paths)
}

// differences lists the real paths that differ from the commits that a workspace stands on. The lists are sorted.
type differences struct {
	tracked, untracked []string
	leftAlone          []string // ignored paths, and repositories that ws does not know of
}

// differences asks git which real paths differ from checkouts. If within is not nil, only the paths within those need
// to be examined.
func (s Source) differences(ctx context.Context, checkouts []gitmerge.Checkout, within []string) (d differences) {
	const mostNamed = 200
	if len(within) > mostNamed {
		within = nil
	}
	for _, c := range checkouts {
		var names []string
		for _, path := range within {
			if fsx.Beneath(path, c.Repo.Top) {
				names = append(names, path[len(c.Repo.Top)+1:])
			} else if fsx.Within(c.Repo.Top, path) {
				names = append(names, ".")
			}
		}
		if within != nil && names == nil {
			continue
		}
		found, err := c.Differences(ctx, names)
		if err != nil {
			s.Notify("your edits since the workspace stood still can't be found, and may show: " + err.Error())
		}
		d.tracked = append(d.tracked, found.Tracked...)
		d.untracked = append(d.untracked, found.Untracked...)
		d.leftAlone = slices.Concat(d.leftAlone, found.Ignored, found.Repositories)
	}
	d.leftAlone = slices.DeleteFunc(d.leftAlone, func(path string) bool {
		return slices.ContainsFunc(checkouts, func(c gitmerge.Checkout) bool { return c.Repo.Top == path })
	})
	return differences{s.inProject(d.tracked), s.inProject(d.untracked), s.inProject(d.leftAlone)}
}

// ChangedSince returns the files that the user has changed since a workspace came to stand still.
func (s Source) ChangedSince(ctx context.Context, g Ground, checkouts []gitmerge.Checkout) []string {
	d := s.differences(ctx, checkouts, nil)
	read := g.Files(s.Layers)
	return slices.DeleteFunc(slices.Concat(d.tracked, d.untracked), func(path string) bool {
		st := fsx.Probe(path)
		if st.Exists() && st.Ctime < g.Still {
			return true
		}
		was, isKept, _ := read(path) // a file that can't be read counts as changed
		now, _, _ := overlay.Real(path, was)
		return isKept && now.Same(was)
	})
}

// Restore returns a copy of g, a still ground on the real files, with restored files over the user's changes. If within
// is not nil, only the changes within those paths need to be covered.
func (s Source) Restore(ctx context.Context, g Ground, checkouts []gitmerge.Checkout, within []string) (Ground, error) {
	d := s.differences(ctx, checkouts, within)
	var err error
	g.Layers, err = s.restore(ctx, g, checkouts, slices.Concat(d.tracked, d.untracked), within)
	return g, err
}

// takeRestored returns a snapshot for a still ground that has none yet: today's project, with restored files on top.
func (s Source) takeRestored(
	ctx context.Context, g Ground, checkouts []gitmerge.Checkout,
) (_ overlay.Stack, err error) {
	began := fsx.FileClock()
	before := s.differences(ctx, checkouts, nil)
	g.Layers, err = s.take(ctx)
	if err != nil {
		return nil, err
	}
	// The snapshot can hold a save that came after the first scan, and that was taken back before the second. So every
	// file that the snapshot copied since the start is restored too.
	after := s.differences(ctx, checkouts, nil)
	paths := slices.Concat(before.tracked, before.untracked, after.tracked, after.untracked)
	taken, err := s.Layers.Files(g.Layers)
	if err != nil {
		return nil, err
	}
	for _, e := range taken {
		if e.After.Ctime >= began && !e.After.Mode.IsDir() && !fsx.WithinAny(e.Path, after.leftAlone) {
			paths = append(paths, e.Path)
		}
	}
	return s.restore(ctx, g, checkouts, paths, nil)
}

// restore returns the ground's layers with a layer of restored files on top. That layer covers paths, and the kept
// files that lie in within, or all kept files if within is nil.
func (s Source) restore(
	ctx context.Context, g Ground, checkouts []gitmerge.Checkout, paths, within []string,
) (overlay.Stack, error) {
	kept, keptErr := s.Layers.Files(g.Kept)
	shown, shownErr := s.Layers.Tree(g.Layers)
	if err := cmp.Or(keptErr, shownErr); err != nil {
		return nil, err
	}
	var leftAlone []string
	for _, e := range kept {
		if e.Flags&overlay.Inert != 0 {
			leftAlone = append(leftAlone, e.Path)
		} else if within == nil || fsx.WithinAny(e.Path, within) {
			paths = append(paths, e.Path)
		}
	}
	if g.Usual != 0 {
		paths = append(paths, g.Usual.exceptions(trackedModes(checkouts, within))...)
	}
	paths = slices.DeleteFunc(s.inProject(paths), func(path string) bool {
		return fsx.WithinAny(path, leftAlone) || fsx.WithinAny(path, s.Hiding.Paths) || s.Hiding.Hides(path, false)
	})
	wanted, err := asTheyWere(ctx, checkouts, kept, paths)
	if err != nil {
		return nil, err
	}
	var restored []overlay.Entry
	for _, e := range wanted {
		if e.After.Unknown {
			s.Notify("your git gc has pruned " + text.Path(e.Path) + " as the workspace had it, so it has today's")
			continue
		}
		now, _ := shown.Version(e.Path) // what can't be read is restored
		if overlay.Find(kept, e.Path) == nil {
			e.After.Mode = g.Usual.given(e.After.WithModeOf(now).Mode)
		}
		// A real file that the user has just touched is restored even if it is unchanged, since they may save it again.
		isRestored := overlay.Find(shown.Entries, e.Path) != nil || !shown.IsReal(e.Path) || within == nil
		if now.Same(e.After) && now.Mtime >= e.After.Mtime && isRestored {
			continue
		}
		if !now.Same(e.After) && within == nil || e.After.Mtime == 0 {
			e.After.Mtime = time.Now().UnixNano() // newer than what the user has built from the other version
		}
		restored = append(restored, e)
	}
	return s.Layers.Underlay(g.Layers, withDirectories(shown, s.root(), restored))
}

// asTheyWere returns the version that a still ground has at each of the sorted paths: the kept file, or else the
// commit's.
func asTheyWere(
	ctx context.Context, checkouts []gitmerge.Checkout, kept []overlay.Entry, paths []string,
) ([]overlay.Entry, error) {
	entries := make([]overlay.Entry, len(paths))
	names := make([][]string, len(checkouts))
	for i, path := range paths {
		entries[i].Path = path
		if e := overlay.Find(kept, path); e != nil {
			entries[i].After = e.After
			continue
		}
		for at, c := range slices.Backward(checkouts) { // the innermost comes last
			if fsx.Beneath(path, c.Repo.Top) {
				names[at] = append(names[at], path[len(c.Repo.Top)+1:])
				break
			}
		}
	}
	for at, c := range checkouts {
		files, err := c.Files(ctx, names[at])
		if err != nil {
			return nil, fmt.Errorf("reading the commit that the workspace stands on: %w", err)
		}
		for name, v := range files {
			if e := overlay.Find(entries, c.Repo.Top+"/"+name); e != nil {
				e.After = v
			}
		}
	}
	return entries, nil
}

// withDirectories adds to the sorted restored entries the parent directories that they need, and the deletion of each
// directory that they leave empty.
func withDirectories(shown overlay.Tree, root string, restored []overlay.Entry) []overlay.Entry {
	all := map[string]overlay.Version{}
	for _, e := range restored {
		all[e.Path] = e.After
	}
	isGone := func(path string) bool {
		v, isRestored := all[path]
		return isRestored && !v.Mode.Exists()
	}
	for _, e := range slices.Backward(restored) {
		for dir := fsx.Parent(e.Path); !e.After.Mode.Exists() && fsx.Beneath(dir, root); dir = fsx.Parent(dir) {
			names, _ := shown.Names(dir) // a directory that can't be listed stays
			stays := func(name string) bool { return !isGone(dir + "/" + name) }
			if len(names) == 0 || slices.ContainsFunc(names, stays) {
				break
			}
			if _, isRestored := all[dir]; !isRestored {
				all[dir] = overlay.Version{}
			}
		}
	}
	for _, e := range restored {
		for dir := fsx.Parent(e.Path); e.After.Mode.Exists() && fsx.Beneath(dir, root); dir = fsx.Parent(dir) {
			if !shown.Mode(dir).IsDir() && !all[dir].Mode.IsDir() {
				all[dir] = overlay.Version{Mode: shown.Mode(root)}
			} else if isGone(dir) {
				delete(all, dir)
			}
		}
	}
	entries := make([]overlay.Entry, 0, len(all))
	for path, v := range all {
		entries = append(entries, overlay.Entry{Path: path, After: v})
	}
	overlay.Sort(entries)
	return entries
}
