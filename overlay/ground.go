package overlay

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// Ground layers lie beneath a workspace's own layers. They hold files of the user's, and none of a task's changes. The
// lowest may be a full copy of the project, which has no entries. Each other ground layer holds what differs from the
// layers beneath. The prefix of a layer's ID tells the kind. No manifest points into a ground layer, so a ground layer
// can be collected before the steps that were made on it.
const (
	groundPrefix   = "ground-"
	fullCopyPrefix = groundPrefix + "base-"
)

// IsGround reports whether the layer holds the user's files, to lie beneath a workspace's own layers.
func (l Layer) IsGround() bool { return strings.HasPrefix(l.ID, groundPrefix) }

// IsFullCopy reports whether the layer is the full copy of the project at the bottom of a snapshot.
func (l Layer) IsFullCopy() bool { return strings.HasPrefix(l.ID, fullCopyPrefix) }

// Parted splits a stack into the ground layers at its bottom, and the other layers.
func (stack Stack) Parted() (ground, others Stack) {
	at := 0
	for at < len(stack) && stack[at].IsGround() {
		at++
	}
	return stack[:at:at], stack[at:]
}

// NewFullCopy makes a layer that is a full copy of the project. fill must put the project's files beneath the directory
// files, at their absolute paths, and may keep notes in the parent of that directory.
func (s Store) NewFullCopy(fill func(files string) error) (layer Layer, err error) {
	id := fullCopyPrefix + NewID()
	err = fsx.MkdirAll(fsx.Disk, s.files(id)+s.Project)
	if err == nil {
		err = fill(s.files(id))
	}
	if err == nil {
		layer, err = s.finish(id, nil, &Lookup{})
	}
	if err == nil {
		err = fsx.Disk.SyncAll(s.Dir) // a full copy has no hashes that would reveal a torn file
	}
	if err != nil {
		return Layer{}, errors.Join(err, fsx.RemoveAll(fsx.Disk, s.Path(id)))
	}
	return layer, nil
}

// Underlay returns the ground layers below with a new ground layer on top, which holds the sorted entries. Small layers
// are merged into the new layer. An entry that is no directory needs no entries for what was beneath its path.
func (s Store) Underlay(below Stack, entries []Entry) (Stack, error) {
	const mostLayers = 4
	if len(entries) == 0 {
		return below, nil
	}
	all, err := s.Lookup(below)
	if err != nil {
		return nil, err
	}
	entries = withCovered(all, entries)
	if err := all.Err(); err != nil {
		return nil, err
	}
	// As in flatten, a file is linked again only when its layer at least doubles.
	for top := len(below) - 1; top >= 0 && !below[top].IsFullCopy(); top-- {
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
	under, err := s.Lookup(below)
	if err != nil {
		return nil, err
	}
	layer, err := s.writeLayer(groundPrefix+NewID(), slices.Clone(entries), under, underlay)
	return append(slices.Clip(below), layer), err
}

// withCovered returns entries without their bases, plus a deletion for each older entry that is beneath an entry which
// is no directory.
func withCovered(older *Lookup, entries []Entry) []Entry {
	var covered []Entry
	for i := range entries {
		entries[i].Before = Version{} // nothing is ever merged from here
		if entries[i].After.Mode.IsDir() {
			continue
		}
		for _, e := range older.Beneath(entries[i].Path) {
			covered = append(covered, Entry{Path: e.Path})
		}
	}
	Sort(covered)
	covered = slices.CompactFunc(covered, func(a, b Entry) bool { return a.Path == b.Path })
	return Compose(covered, entries)
}

// CopyFile copies the file, link or FIFO from, whose metadata is st, to the new path at.
func CopyFile(at, from string, st fsx.Stat) error {
	return copyLeaf(at, Version{Mode: st.Mode, Size: st.Size, Mtime: st.Mtime, Source: fsx.Source{Rel: from}})
}

// CopyAttrs gives the directory at the mode, time and attributes of the directory from, whose metadata is st.
func CopyAttrs(at, from string, st fsx.Stat) error {
	return setAttrs(at, attrsOf(Version{Mode: st.Mode, Mtime: st.Mtime, Source: fsx.Source{Rel: from}}))
}
