package overlay

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// Ground layers lie beneath a workspace's own. They hold files of the user's, and none of a task's changes.
// A base is a whole copy of the project, with no entries. The others hold what differs from the layers beneath.
// Their IDs say which they are. No manifest points into a ground layer, so one can be collected before the steps on it.
const (
	groundPrefix = "ground-"
	basePrefix   = groundPrefix + "base-"
)

// IsGround reports whether a layer is a ground layer.
func (l Layer) IsGround() bool { return strings.HasPrefix(l.ID, groundPrefix) }

// IsBase reports whether a layer is a base.
func (l Layer) IsBase() bool { return strings.HasPrefix(l.ID, basePrefix) }

// Parted returns the ground layers at the bottom of a stack, and the others.
func (stack Stack) Parted() (ground, others Stack) {
	at := 0
	for at < len(stack) && stack[at].IsGround() {
		at++
	}
	return stack[:at:at], stack[at:]
}

// NewBase returns a base whose files fill has put beneath the directory files, at their absolute paths.
// fill may keep notes in the directory above that.
func (s Store) NewBase(fill func(files string) error) (base Layer, err error) {
	id := basePrefix + NewID()
	err = fsx.MkdirAll(fsx.Disk, s.files(id)+s.Project)
	if err == nil {
		err = fill(s.files(id))
	}
	if err == nil {
		base, err = s.finish(id, nil, nil)
	}
	if err == nil {
		err = fsx.Disk.SyncAll(s.Dir) // a base has no hashes by which a torn file could be told
	}
	if err != nil {
		return Layer{}, errors.Join(err, fsx.RemoveAll(fsx.Disk, s.Path(id)))
	}
	return base, nil
}

// Underlay returns ground layers with the sorted entries on top. An entry that is no directory needs no entries for
// what was beneath its path.
func (s Store) Underlay(below Stack, entries []Entry) (Stack, error) {
	const mostLayers = 4
	if len(entries) == 0 {
		return below, nil
	}
	all, err := s.Files(below)
	if err != nil {
		return nil, err
	}
	entries = withCovered(all, entries)
	// As in flatten, a file is linked again only when its layer at least doubles.
	for top := len(below) - 1; top >= 0 && !below[top].IsBase(); top-- {
		if top < mostLayers && below[top].Entries > len(entries) {
			break
		}
		older, err := s.Entries(below[top])
		if err != nil {
			return nil, err
		}
		entries = Compose(older, entries)
		below = below[:top]
	}
	under, err := s.Files(below)
	if err != nil {
		return nil, err
	}
	layer, err := s.lay(groundPrefix+NewID(), slices.Clone(entries), under)
	return append(slices.Clip(below), layer), err
}

// withCovered adds to entries the deletion of each older entry that one of them covers.
func withCovered(older, entries []Entry) []Entry {
	var covered []Entry
	for i := range entries {
		entries[i].Before = Version{} // nothing is ever merged from here
		if entries[i].After.Mode.IsDir() {
			continue
		}
		for _, e := range Beneath(older, entries[i].Path) {
			covered = append(covered, Entry{Path: e.Path})
		}
	}
	Sort(covered)
	covered = slices.CompactFunc(covered, func(a, b Entry) bool { return a.Path == b.Path })
	return Compose(covered, entries)
}

// CopyFile makes at a copy of a file, link or FIFO whose metadata is st.
func CopyFile(at, from string, st fsx.Stat) error {
	return copyLeaf(at, Version{Mode: st.Mode, Size: st.Size, Mtime: st.Mtime, Source: fsx.Source{Rel: from}})
}

// CopyAttrs gives the directory at the attributes of another, whose metadata is st.
func CopyAttrs(at, from string, st fsx.Stat) error {
	return setAttrs(at, attrsOf(Version{Mode: st.Mode, Mtime: st.Mtime, Source: fsx.Source{Rel: from}}))
}
