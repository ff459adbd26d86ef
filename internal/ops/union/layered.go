package union

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/overlay"
)

// realFiles reads the user's real files.
type realFiles struct{ fsx.FS }

func (realFiles) Readlink(path string) (string, error) { return fsx.Readlink(path) }

// layered reads a workspace at rest. It shows the files that a run's overlay would show.
type layered struct {
	recorded               overlay.Stack // the head's stack
	stack, catchUp         overlay.Stack // stack has the same changes as recorded, and usually the same layers
	git                    gitdir.Stored
	recordedGround, ground ground.Ground // the head's ground; the same, with the layers that a run needs

	overlay.Tree
}

func (l *layered) mounted() overlay.Stack {
	return slices.Concat(l.ground.Layers, l.git.Layers(), l.stack, l.catchUp)
}

// load reads the entries of all the layers.
func (l *layered) load(layers overlay.Store) error {
	tree, err := layers.Tree(l.mounted())
	l.Tree = withParentDirs(layers.Project, tree)
	return err
}

// isStored reports whether all the layers still exist. A collection deletes any layer that no record names.
func (l *layered) isStored(layers overlay.Store) bool {
	isGone := func(layer overlay.Layer) bool { return !fsx.Probe(layers.Path(layer.ID)).Exists() }
	return !slices.ContainsFunc(l.mounted(), isGone)
}

func (l *layered) Lstat(path string) (fsx.Stat, error) {
	file := l.Locate(path)
	if file == "" {
		return fsx.Stat{}, nil
	}
	st, err := fsx.Disk.Lstat(file)
	if file == l.Floor(path) || err != nil {
		return st, err
	}
	after := overlay.Find(l.Entries, path).After
	if !st.Exists() {
		return st, unix.ESTALE // its layer is gone, which is not the same as deleted
	}
	st.Mode = after.Mode
	if st.IsDir() {
		// Programs that cache a listing go by this time, and the user can add to the real directory.
		real := fsx.Probe(l.Floor(path))
		if real.Mtime > st.Ctime {
			st.Mtime = real.Mtime
		}
	}
	return st, nil
}

func (l *layered) ReadDir(dir string) (names []string, _ error) {
	st, err := l.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !st.IsDir() {
		return nil, unix.ENOENT
	}
	return l.Names(dir)
}

func (l *layered) Readlink(path string) (string, error) {
	file := l.Locate(path)
	if file == "" {
		return "", unix.ENOENT
	}
	return fsx.Readlink(file)
}

func (l *layered) Open(path string, flags int) (fsx.File, error) {
	file := l.Locate(path)
	if file == "" {
		return nil, unix.ENOENT
	}
	return fsx.Disk.Open(file, flags)
}

// withParentDirs adds entries for the parent directories of the layers' files that the user has since removed from the
// real project. An overlay would show those directories too.
func withParentDirs(root string, tree overlay.Tree) overlay.Tree {
	entries := tree.Entries
	var parents []overlay.Entry
	seen := map[string]bool{}
	for _, e := range entries {
		if !e.After.Mode.Exists() {
			continue
		}
		for dir := fsx.Parent(e.Path); !seen[dir] && fsx.Beneath(dir, root); dir = fsx.Parent(dir) {
			seen[dir] = true
			if overlay.Find(entries, dir) != nil || fsx.Probe(tree.Floor(dir)).IsDir() {
				continue
			}
			source := fsx.Source{Dir: e.After.Source.Dir, Rel: dir}
			shown := overlay.Version{Mode: fsx.Probe(source.File()).Mode, Source: source}
			parents = append(parents, overlay.Entry{Path: dir, After: shown})
		}
	}
	overlay.Sort(parents)
	tree.Entries = overlay.Compose(entries, parents)
	return tree
}
