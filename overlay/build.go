//go:build unix

package overlay

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// Build returns below with a new layer on top that holds the sorted entries.
// Files that other layers have are hard-linked, not copied.
func (s Store) Build(below Stack, entries []Entry) (Stack, error) {
	if len(below) == 0 {
		entries = essential(entries)
		for i := range entries {
			entries[i].Flags &^= Rebased // there is nothing below to replace
		}
	}
	return s.Cover(below, entries)
}

// Cover is Build that keeps the entries which change nothing, even with no layer below.
func (s Store) Cover(below Stack, entries []Entry) (Stack, error) {
	return s.CoverAs(NewID(), below, entries)
}

// CoverAs is Cover with a given ID for the new layer. It replaces what an earlier call has left under that ID.
func (s Store) CoverAs(id string, below Stack, entries []Entry) (Stack, error) {
	entries = slices.Clone(entries)
	if len(entries) == 0 {
		return below, nil
	}
	under, err := s.Files(below)
	if err := cmp.Or(err, fsx.RemoveAll(fsx.Disk, s.Path(id))); err != nil {
		return nil, err
	}
	err = newBuilder(s.files(id), under).place(entries, s.placeLeaf)
	var layer Layer
	if err == nil {
		layer, err = s.finish(id, entries, under)
	}
	if err != nil {
		return nil, errors.Join(err, fsx.RemoveAll(fsx.Disk, s.Path(id)))
	}
	return append(slices.Clip(below), layer), nil
}

// Lay returns a layer that holds the sorted entries, and is to lie beneath a workspace's own.
// Unlike in Cover, a directory that is Opaque hides all that the real one will ever hold.
func (s Store) Lay(entries []Entry) (Layer, error) { return s.lay(NewID(), entries, nil) }

func (s Store) lay(id string, entries, under []Entry) (Layer, error) {
	t := newBuilder(s.files(id), under)
	t.keepsOpaque = true
	err := t.place(entries, s.placeLeaf)
	var layer Layer
	if err == nil {
		layer, err = s.finish(id, entries, nil)
	}
	if err != nil {
		return Layer{}, errors.Join(err, fsx.RemoveAll(fsx.Disk, s.Path(id)))
	}
	return layer, nil
}

// essential returns the entries that change something or are Virtual, and the directories around them.
func essential(entries []Entry) (kept []Entry) {
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		leadsToKept := e.After.Mode.IsDir() && len(kept) > 0 && fsx.Beneath(kept[len(kept)-1].Path, e.Path)
		if !e.Unchanged() || e.Flags&Virtual != 0 || leadsToKept || CarriesLog(entries, e) {
			kept = append(kept, *e)
		}
	}
	slices.Reverse(kept)
	return kept
}

// builder writes entries beneath root as an overlayfs layer.
type builder struct {
	root  string
	under []Entry
	dirs  map[string]fsx.Attrs // made here, and waiting for their metadata
	order []string

	keepsOpaque bool // otherwise every deletion has an entry, and gets a whiteout of its own
}

func newBuilder(root string, under []Entry) *builder {
	return &builder{root: root, under: under, dirs: map[string]fsx.Attrs{"/": {}}}
}

// place puts the entries' After versions beneath root, and points them there. put does that for all but directories.
func (t *builder) place(entries []Entry, put func(root string, e *Entry) error) error {
	root := t.root
	if err := fsx.MkdirAll(fsx.Disk, root); err != nil {
		return err
	}
	var leaves []*Entry
	covered := "\x00"
	for i := range entries {
		e := &entries[i]
		if !t.keepsOpaque {
			e.Flags &^= Opaque
		}
		if e.Flags&Virtual != 0 || fsx.Beneath(e.Path, covered) {
			continue
		}
		if !e.After.Mode.Exists() && t.isGone(fsx.Parent(e.Path)) {
			continue // a whiteout would bring its directory back
		}
		err := t.passage(fsx.Parent(e.Path))
		if !e.After.Mode.IsDir() {
			leaves = append(leaves, e)
			covered = e.Path
		} else if err == nil {
			err = t.mkdir(e.Path, e.After)
			e.After.Source = fsx.Source{Dir: root, Rel: e.Path}
		}
		if err == nil && e.After.Mode.IsDir() && e.Flags&Opaque != 0 {
			t.dirs[e.Path].Xattrs[xattrOpaque] = []byte("y")
		}
		if err != nil {
			return err
		}
		if parent := fsx.Parent(e.Path); !e.After.Mode.Exists() {
			// Without this, overlayfs lists the whiteouts of a directory that has nothing under it.
			t.dirs[parent].Xattrs[xattrOrigin] = nil
		}
	}
	if err := fsx.Parallel(len(leaves), func(i int) error { return put(root, leaves[i]) }); err != nil {
		return err
	}
	for _, dir := range slices.Backward(t.order) {
		if err := setAttrs(root+dir, t.dirs[dir]); err != nil {
			return err
		}
	}
	return nil
}

// isGone reports whether a lower layer has deleted or replaced a directory, and this one has not made it again.
func (t *builder) isGone(dir string) bool {
	if _, made := t.dirs[dir]; made {
		return false
	}
	if e := Find(t.under, dir); e != nil && !e.After.Mode.IsDir() {
		return true
	}
	return t.isGone(fsx.Parent(dir))
}

// passage makes a directory that has no entry, looking as it does in the view.
func (t *builder) passage(dir string) error {
	if _, made := t.dirs[dir]; made {
		return nil
	}
	if err := t.passage(fsx.Parent(dir)); err != nil {
		return err
	}
	v := Version{Mode: fsx.Dir | 0o755}
	if e := Find(t.under, dir); e != nil && e.After.Mode.IsDir() {
		v = e.After
	} else if st := fsx.Probe(dir); st.IsDir() {
		v = Version{Mode: st.Mode, Mtime: st.Mtime, Source: fsx.Source{Rel: dir}}
	}
	return t.mkdir(dir, v)
}

func (t *builder) mkdir(dir string, like Version) error {
	t.dirs[dir] = attrsOf(like)
	t.order = append(t.order, dir)
	return fsx.MkdirAll(fsx.Disk, t.root+dir)
}

func attrsOf(v Version) fsx.Attrs {
	attrs := fsx.Attrs{Mode: v.Mode, UID: -1, GID: -1, Mtime: v.Mtime, Xattrs: map[string][]byte{}}
	v.Owner.SetIn(&attrs)
	if v.Source.File() == "" {
		return attrs
	}
	if source, err := fsx.OpenEntry(fsx.Disk, v.Source.File(), v.Mode); err == nil {
		defer source.Close()
		if xattrs := fsx.Portable(source.Xattrs()); xattrs != nil {
			attrs.Xattrs = xattrs
		}
		// Other users have only their own ids inside the sandbox.
		if st, err := source.Stat(); err == nil && unix.Geteuid() == 0 && !v.Owner.Known {
			attrs.UID = int(st.UID)
			attrs.GID = int(st.GID)
		}
	}
	return attrs
}

func setAttrs(path string, attrs fsx.Attrs) error {
	file, err := fsx.OpenEntry(fsx.Disk, path, attrs.Mode)
	if err != nil {
		return err
	}
	defer file.Close()
	err = file.SetAttrs(attrs)
	if errors.Is(err, fs.ErrPermission) {
		// These are refused on overlayfs, where no layer is mounted anyway.
		delete(attrs.Xattrs, xattrOrigin)
		delete(attrs.Xattrs, xattrOpaque)
		return file.SetAttrs(attrs)
	}
	return err
}

func (s Store) placeLeaf(root string, e *Entry) error {
	v := &e.After
	at := root + e.Path
	var err error
	switch file := v.Source.File(); {
	case !v.Mode.Exists():
		err = fsx.Disk.Make(at, unix.S_IFCHR, "", 0)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTSUP) {
			return nil // a filesystem without whiteouts only serves the copy backend
		}
	case !fsx.Beneath(file, s.Dir): // never share an inode with a real file
		err = write(at, *v)
	case hasOtherMetadata(file, *v): // a link would show the mode and time of the file, not those that are wanted
		err = write(at, *v)
	default:
		err = linkOrWrite(file, at, *v)
	}
	v.Source = fsx.Source{Dir: root, Rel: e.Path}
	if errors.Is(err, fs.ErrExist) {
		return nil // placed by a sealing that was interrupted
	}
	return err
}

// linkOrWrite makes at a hard link to file, or where that can't be done a copy of v.
func linkOrWrite(file, at string, v Version) error {
	err := fsx.HardLink(file, at)
	if vanished(err) {
		return nil // lost to a power cut; whoever reads it reports that
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return write(at, v)
	}
	return err
}

func hasOtherMetadata(file string, v Version) bool {
	st := fsx.Probe(file)
	otherTime := v.Mode.IsRegular() && v.Mtime != 0 && v.Mtime != st.Mtime
	return st.Exists() && (st.Mode != v.Mode || otherTime || v.Owner.Differs(st.Owner()))
}

// write creates a copy of anything but a directory.
func write(at string, v Version) error {
	if !v.Mode.IsRegular() {
		if err := fsx.Disk.Make(at, v.Mode, v.Link, 0); err != nil {
			return err
		}
		return setAttrs(at, attrsOf(v))
	}
	file, err := fsx.Disk.Open(at, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := v.use(func(r io.ReaderAt) (fsx.Hash, error) { return fsx.Stream(file, r, v.Size) }); err != nil {
		return err
	}
	return file.SetAttrs(attrsOf(v))
}
