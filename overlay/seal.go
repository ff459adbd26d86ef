package overlay

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// Amend turns the files that a step changed into the entries of the step's layer. It may add entries, and leave files
// out. The content of every file stays where it is until Amend has returned.
type Amend func(entries []Entry) ([]Entry, error)

// Seal moves the changes of a run that has ended into the layer id, and returns the layer and its entries. A run that
// changed nothing gives the zero Layer. An interrupted Seal can be repeated.
func (s *Scanner) Seal(id string, amend Amend) (Layer, []Entry, error) {
	files, aside := s.Store.files(id), s.Store.Path(id)+"/aside"
	if err := cmp.Or(takeBack(aside, files), s.Drain(files)); err != nil {
		return Layer{}, nil, err
	}
	list, err := s.findAll(files)
	if err != nil {
		return Layer{}, nil, err
	}
	var written []Entry
	noteWritten := func(entries []Entry) ([]Entry, error) {
		written = entries
		return amend(entries)
	}
	placeCopies := func(entries []Entry) error { return s.placeCopies(files, entries) }
	layer, entries, err := s.seal(list, id, true, noteWritten, placeCopies)
	switch {
	case err != nil:
		return Layer{}, nil, err
	case layer.ID == "":
		return layer, nil, fsx.RemoveAll(fsx.Disk, s.Store.Path(id))
	}
	return layer, entries, setAside(written, entries, files, aside)
}

// seal makes the layer id from what a scan has found, for both Seal and Checkpoint. place puts the entries' files into
// the layer: Seal has moved most of the files there already, and Checkpoint copies them. seal returns the zero Layer if
// nothing has changed.
func (s *Scanner) seal(
	list []found, id string, ended bool, amend Amend, place func([]Entry) error,
) (Layer, []Entry, error) {
	entries, err := s.describe(list, sealed)
	if err == nil {
		entries, err = amend(entries)
	}
	// A file that is only touched matters for its time, and the view has that for as long as it lasts.
	counts := func(e Entry) bool { return !e.Unchanged() || ended && e.After.Mode.IsRegular() }
	if err != nil || !slices.ContainsFunc(entries, counts) {
		return Layer{}, nil, err
	}
	if err := s.loadTree(); err != nil {
		return Layer{}, nil, err
	}
	if err := place(entries); err != nil {
		return Layer{}, nil, err
	}
	layer, err := s.Store.finish(id, entries, s.tree.lookup)
	return layer, entries, err
}

// setAside moves out of a layer's fs directory the written files that Amend did not keep. The files are not deleted,
// since until the step is recorded they are all that a repeated Seal can work from.
func setAside(written, kept []Entry, files, aside string) error {
	moved := "\x00"
	for i := range written {
		path := written[i].Path
		if e := Find(kept, path); e != nil && !e.IsGitPart() || fsx.Beneath(path, moved) {
			continue
		}
		if !fsx.Probe(files + path).Exists() {
			continue // it is in a copy, or beneath a whiteout
		}
		moved = path
		if err := move(files+path, aside+path); err != nil {
			return err
		}
	}
	return nil
}

// takeBack is the reverse of setAside.
func takeBack(aside, files string) error {
	var failure error
	err := fsx.Walk(aside, func(path string, _ fsx.Stat) bool {
		home := files + path[len(aside):]
		if fsx.Probe(home).Exists() {
			return true
		}
		failure = cmp.Or(failure, move(path, home))
		return false
	})
	return cmp.Or(err, failure)
}

// move renames an entry, whatever the modes that a task gave to it and to the directories on both sides.
func move(from, to string) error {
	if err := fsx.MkdirAll(fsx.Disk, fsx.Parent(to)); err != nil {
		return err
	}
	if st := fsx.Probe(from); st.IsDir() && st.Mode&0o700 != 0o700 {
		_ = fsx.Disk.Chmod(from, st.Mode|0o700) // or the rename fails
	}
	for _, dir := range []string{fsx.Parent(from), fsx.Parent(to)} {
		if mode := fsx.Probe(dir).Mode; mode&0o700 != 0o700 && fsx.Disk.Chmod(dir, mode|0o700) == nil {
			defer fsx.Disk.Chmod(dir, mode)
		}
	}
	return fsx.Disk.Rename(from, to, 0)
}

// placeCopies puts the entries that Amend has made, and those of the copied roots, among a layer's files.
func (s *Scanner) placeCopies(files string, entries []Entry) error {
	for i := range entries {
		if e := &entries[i]; e.After.Source.Data != nil && e.After.Source.File() == "" && !e.IsGitPart() {
			_ = fsx.Disk.Remove(files + e.Path) // only a sealing that was interrupted has left one
			if err := newBuilder(files, s.tree.lookup).place(entries[i:i+1], s.Store.placeLeaf); err != nil {
				return err
			}
		}
	}
	for _, root := range s.Roots {
		if root.Copied {
			start := search(entries, root.Path)
			end := search(entries, root.Path+"/") + len(Beneath(entries, root.Path))
			if err := newBuilder(files, s.tree.lookup).place(entries[start:end], s.Store.placeLeaf); err != nil {
				return err
			}
		}
	}
	return nil
}

// Drain moves all but the scratch paths out of the upper directories, to their absolute paths beneath the directory
// files. An interrupted Drain can be repeated.
func (s *Scanner) Drain(files string) error {
	for _, root := range s.Roots {
		if root.Copied {
			continue
		}
		isUnwritten, err := s.isUnwritten(root)
		if err == nil && !isUnwritten {
			err = s.collect(root.Upper, root.Path, files)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
