package gitmerge

import (
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Git does not track directories, so this file adds those that come and go with the files in a change of base.

// withParents adds the directories that the workspace's files are in, and that the user's commits have removed.
func (s baseChange) withParents(restated []overlay.Entry) []overlay.Entry {
	holders := slices.Clone(restated)
	for _, e := range overlay.Beneath(s.entries, s.repo.Top) {
		if !e.Unchanged() && s.change.from.Holds(fsx.Parent(e.Path[len(s.repo.Top):])[1:]) {
			holders = append(holders, e)
		}
	}
	dirs := map[string]overlay.Entry{}
	for _, e := range holders {
		dir := fsx.Parent(e.Path)
		for ; e.After.Mode.Exists() && dir != s.repo.Top && !fsx.Probe(dir).IsDir(); dir = fsx.Parent(dir) {
			parent := overlay.Entry{Path: dir, Flags: overlay.Rebased}
			parent.After.Mode = fsx.Probe(s.repo.Top).Mode
			if own := overlay.Find(s.entries, dir); own != nil && own.After.Mode.IsDir() {
				parent.After = own.After
			}
			if file := overlay.Find(restated, dir); file != nil {
				parent.Before = file.Before
			}
			dirs[dir] = parent
		}
	}
	restated = slices.DeleteFunc(restated, func(e overlay.Entry) bool { return dirs[e.Path].Path != "" })
	restated = slices.AppendSeq(restated, maps.Values(dirs))
	overlay.Sort(restated)
	return restated
}

// withEmptiedDirs adds to a switch the deletion of the directories that the switch empties, as git switch would.
func withEmptiedDirs(switched, entries []overlay.Entry, top string, staged index.Index) []overlay.Entry {
	gone := map[string]bool{}
	dirs := map[string]bool{}
	for _, e := range switched {
		gone[e.Path] = !e.After.Mode.Exists()
		for dir := fsx.Parent(e.Path); gone[e.Path] && fsx.Beneath(dir, top); dir = fsx.Parent(dir) {
			dirs[dir] = true
		}
	}
	var emptied []overlay.Entry
	for _, dir := range slices.Backward(slices.SortedFunc(maps.Keys(dirs), fsx.Compare)) {
		names, err := fsx.Disk.ReadDir(dir)
		own := overlay.Find(entries, dir)
		inUse := own != nil && own.After.Mode.Exists() || staged.Holds(dir[len(top)+1:])
		stays := func(name string) bool { return !gone[dir+"/"+name] }
		if err != nil || inUse || slices.ContainsFunc(names, stays) {
			continue
		}
		gone[dir] = true
		before := overlay.Version{Mode: fsx.Probe(dir).Mode}
		emptied = append(emptied, overlay.Entry{Path: dir, Before: before, Flags: overlay.Rebased})
	}
	slices.Reverse(emptied)
	return overlay.Compose(switched, emptied)
}
