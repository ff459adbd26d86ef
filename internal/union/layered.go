//go:build linux

package union

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/overlay"
)

// realFiles is the project as it is.
type realFiles struct{ fsx.FS }

func (realFiles) Readlink(path string) (string, error) { return fsx.Readlink(path) }

// layered is what an overlay of some layers on the real files would show. Its entries are their files.
type layered struct {
	recorded       overlay.Stack // the head's
	stack, catchUp overlay.Stack // stack means the same as recorded, and usually is that
	git            gitdir.Stored
	entries        []overlay.Entry
}

func (l *layered) mounted() overlay.Stack { return slices.Concat(l.git.Layers(), l.stack, l.catchUp) }

// load reads the entries.
func (l *layered) load(layers overlay.Store) error {
	files, err := layers.Files(l.mounted())
	l.entries = withPassages(layers.Project, files)
	return err
}

// isStored reports whether the layers are all there. A collection takes those that no record names.
func (l *layered) isStored(layers overlay.Store) bool {
	isGone := func(layer overlay.Layer) bool { return !fsx.Probe(layers.Path(layer.ID)).Exists() }
	return !slices.ContainsFunc(l.mounted(), isGone)
}

// showsReal reports whether the directories above a path let the real file through.
func (l *layered) showsReal(path string) bool {
	for dir := fsx.Parent(path); dir != "/" && len(l.entries) > 0; dir = fsx.Parent(dir) {
		e := overlay.Find(l.entries, dir)
		if e != nil && (e.Flags&overlay.Opaque != 0 || !e.After.Mode.IsDir()) {
			return false
		}
	}
	return true
}

// locate returns the file that holds what is at a path; "" if nothing is.
func (l *layered) locate(path string) string {
	e := overlay.Find(l.entries, path)
	switch {
	case e == nil && l.showsReal(path):
		return path
	case e == nil || !e.After.Mode.Exists():
		return ""
	}
	return e.After.Source.File()
}

func (l *layered) Lstat(path string) (fsx.Stat, error) {
	file := l.locate(path)
	if file == "" {
		return fsx.Stat{}, nil
	}
	st, err := fsx.Disk.Lstat(file)
	if file == path || err != nil {
		return st, err
	}
	after := overlay.Find(l.entries, path).After
	if !st.Exists() {
		return st, unix.ESTALE // its layer is gone, which is not the same as deleted
	}
	st.Mode = after.Mode
	if st.IsDir() {
		// Programs that cache a listing go by this time, and the user can add to the real directory.
		real := fsx.Probe(path)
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
	names, err = fsx.Disk.ReadDir(dir)
	if err != nil && overlay.Find(l.entries, dir) == nil {
		return nil, err
	}
	for _, e := range overlay.Beneath(l.entries, dir) {
		if fsx.Parent(e.Path) == dir {
			names = append(names, fsx.Base(e.Path))
		}
	}
	slices.Sort(names)
	isAbsent := func(name string) bool { return l.locate(dir+"/"+name) == "" }
	return slices.DeleteFunc(slices.Compact(names), isAbsent), nil
}

func (l *layered) Readlink(path string) (string, error) {
	file := l.locate(path)
	if file == "" {
		return "", unix.ENOENT
	}
	return fsx.Readlink(file)
}

func (l *layered) Open(path string, flags int) (fsx.File, error) {
	file := l.locate(path)
	if file == "" {
		return nil, unix.ENOENT
	}
	return fsx.Disk.Open(file, flags)
}

// version describes what is at a path, with the hash of its content.
func (l *layered) version(path string) (overlay.Version, error) {
	e := overlay.Find(l.entries, path)
	if e != nil {
		return e.After, nil
	}
	if !l.showsReal(path) {
		return overlay.Version{}, nil
	}
	v, _, err := overlay.Real(path, overlay.Version{})
	return v, err
}

// withPassages adds entries for the directories that layers have only to lead to their files,
// and that the user has since removed. An overlay would show those too.
func withPassages(root string, entries []overlay.Entry) []overlay.Entry {
	var passages []overlay.Entry
	seen := map[string]bool{}
	for _, e := range entries {
		if !e.After.Mode.Exists() {
			continue
		}
		for dir := fsx.Parent(e.Path); !seen[dir] && fsx.Beneath(dir, root); dir = fsx.Parent(dir) {
			seen[dir] = true
			if overlay.Find(entries, dir) != nil || fsx.Probe(dir).IsDir() {
				continue
			}
			source := fsx.Source{Dir: e.After.Source.Dir, Rel: dir}
			shown := overlay.Version{Mode: fsx.Probe(source.File()).Mode, Source: source}
			passages = append(passages, overlay.Entry{Path: dir, After: shown})
		}
	}
	overlay.Sort(passages)
	return overlay.Compose(entries, passages)
}
