package ground

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// change is a path at which a snapshot must differ from its full copy.
type change struct {
	path     string
	st       fsx.Stat // of the real entry; zero if the snapshot is to have none
	isHidden bool
}

// compare returns what has changed in the project since a full copy was made, sorted. It costs a stat for each
// directory and for each file that was copied, and lists only the directories that have changed.
func (s Source) compare(inv inventory) []change {
	found := make([][]change, len(inv))
	_ = fsx.Parallel(len(inv), func(i int) error {
		found[i] = s.compareDir(&inv[i])
		return nil
	})
	var changes []change
	if st := fsx.Probe(s.root()); st.Mode != inv[0].original.mode {
		changes = append(changes, change{path: s.root(), st: st})
	}
	hidden := slices.DeleteFunc(slices.Clone(s.Hiding.Paths), func(path string) bool {
		return !fsx.Beneath(path, s.root()) || s.isExcluded(path)
	})
	for _, c := range slices.Concat(found...) {
		if !fsx.WithinAny(c.path, hidden) {
			changes = append(changes, c)
		}
	}
	for _, path := range hidden {
		changes = append(changes, change{path: path, isHidden: true})
	}
	slices.SortFunc(changes, func(a, b change) int { return fsx.Compare(a.path, b.path) })
	return slices.CompactFunc(changes, func(a, b change) bool { return a.path == b.path })
}

// Outdated returns the files that the snapshot g has in another version than the project has now, apart from ignored
// and hidden files. It returns none if g is no snapshot.
func (s Source) Outdated(ctx context.Context, g Ground) (paths []string, _ error) {
	if !g.IsSnapshot() {
		return nil, nil
	}
	inv, invErr := readInventory(s.Layers, g.Layers[0])
	tree, treeErr := s.Layers.Tree(g.Layers)
	if err := cmp.Or(invErr, treeErr); err != nil {
		return nil, err
	}
	for _, c := range s.compare(inv) {
		paths = append(paths, c.path)
	}
	for _, e := range tree.Entries {
		paths = append(paths, e.Path)
	}
	var candidates []gitrepo.Candidate
	for _, path := range s.inProject(paths) {
		if !s.Hiding.Hides(path, false) && !fsx.Probe(path).IsDir() {
			candidates = append(candidates, gitrepo.Candidate{Path: path, IsDir: tree.Mode(path).IsDir()})
		}
	}
	paths = nil
	for i, isIgnored := range s.Repo.MatchIgnored(ctx, candidates) {
		if path := candidates[i].Path; !isIgnored && !isAsReal(tree, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// isAsReal reports whether tree has the real version of a file. A file that can't be read counts as different.
func isAsReal(tree overlay.Tree, path string) bool {
	was, wasErr := tree.Version(path)
	now, _, nowErr := overlay.Real(path, was)
	return cmp.Or(wasErr, nowErr) == nil && now.Same(was)
}

// isExcluded reports whether a path is in the git directory or in one of Skip, which no snapshot holds.
func (s Source) isExcluded(path string) bool {
	return fsx.WithinAny(path, s.Skip) || s.Repo.CommonIn(s.root()) != "" && fsx.Within(path, s.Repo.Common)
}

func (s Source) compareDir(d *inventoryDir) (changes []change) {
	path := s.root() + d.rel
	dir, err := fsx.Disk.Open(path, fsx.PathOnly|unix.O_DIRECTORY)
	if err != nil {
		return nil // comparing the parent directory finds this change
	}
	defer dir.Close()
	fd := fsx.Descriptor(dir)
	if st, _ := fsx.StatAt(fd, ""); !d.original.is(stampOf(st)) {
		return s.compareNames(d)
	}
	for i := range d.rows {
		r := &d.rows[i]
		if r.isShared {
			continue
		}
		if st, _ := fsx.StatAt(fd, r.name); !r.holds(st) {
			changes = s.addChange(changes, path+"/"+r.name, st, r)
		}
	}
	return changes
}

// compareNames does the work of compareDir for a directory in which entries have come or gone.
func (s Source) compareNames(d *inventoryDir) (changes []change) {
	dir := s.root() + d.rel
	children, _ := fsx.List(dir) // the task goes without what can't be listed
	isThere := map[string]bool{}
	for _, child := range children {
		isThere[child.Name] = true
		if r := d.find(child.Name); r == nil || !r.holds(child.Stat) {
			changes = s.addChange(changes, dir+"/"+child.Name, child.Stat, r)
		}
	}
	for _, r := range d.rows {
		if !isThere[r.name] {
			changes = append(changes, change{path: dir + "/" + r.name})
		}
	}
	return changes
}

// addChange appends the change for a real entry, and for everything beneath the entry if it is a new directory. was is
// the entry's row in the inventory, or nil.
func (s Source) addChange(changes []change, path string, st fsx.Stat, was *row) []change {
	switch {
	case s.isExcluded(path), !canCopy(st) && was == nil:
		return changes
	case !canCopy(st):
		return append(changes, change{path: path})
	case s.Hiding.Hides(path, st.IsDir()):
		return append(changes, change{path: path, isHidden: true})
	}
	changes = append(changes, change{path: path, st: st})
	if st.IsDir() && (was == nil || !was.original.mode.IsDir()) {
		children, _ := fsx.List(path) // the task goes without what can't be listed
		for _, child := range children {
			changes = s.addChange(changes, path+"/"+child.Name, child.Stat, nil)
		}
	}
	return changes
}

// Copied returns the real files that a ground which follows the project has copies of. A write to any other real file
// shows through that ground by itself.
func (g Ground) Copied(layers overlay.Store) (paths []string, _ error) {
	if !g.IsSnapshot() || g.IsStill() {
		return nil, nil
	}
	inv, invErr := readInventory(layers, g.Layers[0])
	changes, changesErr := layers.Files(g.Layers[1:])
	for _, d := range inv {
		for _, r := range d.rows {
			if r.original.mode.IsRegular() && !r.isShared {
				paths = append(paths, layers.Project+d.rel+"/"+r.name)
			}
		}
	}
	for _, e := range changes {
		if e.After.Mode.IsRegular() {
			paths = append(paths, e.Path)
		}
	}
	return paths, cmp.Or(invErr, changesErr)
}
