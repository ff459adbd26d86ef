//go:build unix

package overlay

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// Build returns the stack below with a new layer on top that holds the sorted entries. Files that other layers have are
// hard-linked, not copied. If below is empty, entries that change nothing are left out.
func (s Store) Build(below Stack, entries []Entry) (Stack, error) {
	return s.BuildOver(nil, below, entries)
}

// Floor stands for what lies beneath a whole stack. It reports whether that may differ from an entry which changes
// nothing. Such an entry must stay in the stack, or a view would get the other version. A nil Floor is the real files,
// which a view is meant to get wherever nothing is changed.
type Floor func(unchanged *Entry) (mayDiffer bool)

// BuildOver is Build for a stack that lies on floor.
func (s Store) BuildOver(floor Floor, below Stack, entries []Entry) (Stack, error) {
	if len(below) == 0 {
		entries = essential(entries, floor)
		for i := range entries {
			entries[i].Flags &^= Rebased // there is nothing below to replace
		}
	}
	return s.Cover(below, entries)
}

// Cover is like Build, but keeps the entries that change nothing even if below is empty.
func (s Store) Cover(below Stack, entries []Entry) (Stack, error) {
	return s.CoverAs(NewID(), below, entries)
}

// CoverAs is Cover with a given ID for the new layer. It replaces what an earlier call has left under that ID.
func (s Store) CoverAs(id string, below Stack, entries []Entry) (Stack, error) {
	return s.cover(id, below, entries, ordinary)
}

// layerKind says what a new layer is for.
type layerKind int

const (
	ordinary layerKind = iota // no directory is opaque: every deletion has an entry, and gets a whiteout of its own
	squashed                  // it stands for layers that a task has mounted, so it must hide all that they hide
	underlay                  // it lies beneath a workspace's own layers, and keeps its opaque directories too
)

func (s Store) cover(id string, below Stack, entries []Entry, kind layerKind) (Stack, error) {
	if len(entries) == 0 {
		return below, nil
	}
	under, err := s.Lookup(below)
	if err := cmp.Or(err, fsx.RemoveAll(fsx.Disk, s.Path(id))); err != nil {
		return nil, err
	}
	layer, err := s.writeLayer(id, slices.Clone(entries), under, kind)
	if err != nil {
		return nil, err
	}
	return append(slices.Clip(below), layer), nil
}

// Lay returns a layer that holds the sorted entries, and is to lie beneath a workspace's own layers. Unlike in Cover,
// an Opaque directory stays opaque, and so hides all that the real directory will ever hold.
func (s Store) Lay(entries []Entry) (Layer, error) {
	return s.writeLayer(NewID(), entries, &Lookup{}, underlay)
}

// writeLayer writes the files and the manifest of the layer id. under is the fold of the layers that it goes on.
func (s Store) writeLayer(id string, entries []Entry, under *Lookup, kind layerKind) (layer Layer, err error) {
	b := newBuilder(s.files(id), under)
	b.keepsOpaque = kind != ordinary
	below := under
	if kind == underlay {
		below = &Lookup{} // such a layer counts its no-ops by its own entries alone
	}
	if err = cmp.Or(b.place(entries, s.placeLeaf), under.Err()); err == nil {
		layer, err = s.finish(id, entries, below)
	}
	if err != nil {
		return Layer{}, errors.Join(err, fsx.RemoveAll(fsx.Disk, s.Path(id)))
	}
	return layer, nil
}

// essential returns the entries that change something, are parts of git's state or may differ from floor, and the
// directories around them.
func essential(entries []Entry, floor Floor) (kept []Entry) {
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		leadsToKept := e.After.Mode.IsDir() && len(kept) > 0 && fsx.Beneath(kept[len(kept)-1].Path, e.Path)
		if !e.Unchanged() || e.IsGitPart() || leadsToKept || CarriesLog(entries, e) || floor != nil && floor(e) {
			kept = append(kept, *e)
		}
	}
	slices.Reverse(kept)
	return kept
}

// builder writes entries beneath root as an overlayfs layer.
type builder struct {
	root  string
	under *Lookup              // the fold of the layers beneath
	dirs  map[string]fsx.Attrs // made here, and waiting for their metadata
	order []string             // the keys of dirs, parents first

	keepsOpaque bool // see layerKind
}

func newBuilder(root string, under *Lookup) *builder {
	return &builder{root: root, under: under, dirs: map[string]fsx.Attrs{"/": {}}}
}

// place creates the entries' After versions beneath the builder's root, and points their sources there. It makes the
// directories itself, and calls put for every other entry.
func (b *builder) place(entries []Entry, put func(root string, e *Entry) error) error {
	root := b.root
	if err := fsx.MkdirAll(fsx.Disk, root); err != nil {
		return err
	}
	var leaves []*Entry
	covered := "\x00"
	for i := range entries {
		e := &entries[i]
		if !b.keepsOpaque {
			e.Flags &^= Opaque
		}
		if e.IsGitPart() || fsx.Beneath(e.Path, covered) {
			continue
		}
		if !e.After.Mode.Exists() && b.isGone(fsx.Parent(e.Path)) {
			continue // a whiteout would bring its directory back
		}
		err := b.makeParent(fsx.Parent(e.Path))
		if !e.After.Mode.IsDir() {
			leaves = append(leaves, e)
			covered = e.Path
		} else if err == nil {
			err = b.mkdir(e.Path, e.After)
			e.After.Source = fsx.Source{Dir: root, Rel: e.Path}
		}
		if err == nil && e.After.Mode.IsDir() && e.Flags&Opaque != 0 {
			b.dirs[e.Path].Xattrs[xattrOpaque] = []byte("y")
		}
		if err != nil {
			return err
		}
		if parent := fsx.Parent(e.Path); !e.After.Mode.Exists() {
			// Without this, overlayfs lists the whiteouts of a directory that has nothing under it.
			b.dirs[parent].Xattrs[xattrOrigin] = nil
		}
	}
	if err := fsx.Parallel(len(leaves), func(i int) error { return put(root, leaves[i]) }); err != nil {
		return err
	}
	for _, dir := range slices.Backward(b.order) {
		if err := setAttrs(root+dir, b.dirs[dir]); err != nil {
			return err
		}
	}
	return nil
}

// isGone reports whether a lower layer has deleted or replaced dir or one of its parents, and this layer has not made
// the directory again.
func (b *builder) isGone(dir string) bool {
	if _, made := b.dirs[dir]; made {
		return false
	}
	if e := b.under.Find(dir); e != nil && !e.After.Mode.IsDir() {
		return true
	}
	return b.isGone(fsx.Parent(dir))
}

// makeParent makes a parent directory that has no entry of its own, with the mode and attributes that the directory has
// in the view.
func (b *builder) makeParent(dir string) error {
	if _, made := b.dirs[dir]; made {
		return nil
	}
	if err := b.makeParent(fsx.Parent(dir)); err != nil {
		return err
	}
	v := Version{Mode: fsx.Dir | 0o755}
	if e := b.under.Find(dir); e != nil && e.After.Mode.IsDir() {
		v = e.After
	} else if st := fsx.Probe(dir); st.IsDir() {
		v = Version{Mode: st.Mode, Mtime: st.Mtime, Source: fsx.Source{Rel: dir}}
	}
	return b.mkdir(dir, v)
}

func (b *builder) mkdir(dir string, like Version) error {
	b.dirs[dir] = attrsOf(like)
	b.order = append(b.order, dir)
	return fsx.MkdirAll(fsx.Disk, b.root+dir)
}

// attrsOf returns the metadata that a copy of v is to have.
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

// placeLeaf puts an entry that is no directory into the layer at root: as a whiteout, a hard link or a copy.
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

// write creates at as a copy of v, which is anything but a directory. The content is checked against its hash.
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
