package overlay

import (
	"io/fs"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// A manifest can't be rewritten when the project moves, since the journal holds its hash. So a layer's files are moved
// once, and the manifest's paths are changed whenever it is read.

// Move says that a directory has a new path. The directory is the project's, or one that holds the project.
type Move struct {
	From text.Raw `json:"from"`
	To   text.Raw `json:"to"`
	// Older has the name of each layer and undo that was written before the move.
	Older map[string]bool `json:"older"`
}

// Path returns the path that a file has after the move.
func (m Move) Path(before string) string { return fsx.Moved(before, string(m.From), string(m.To)) }

// hasMoved reports whether the project has moved since the manifest in the directory name was written.
func (s Store) hasMoved(name string) bool {
	return s.Moves != nil && slices.ContainsFunc(s.Moves(), func(m Move) bool { return m.Older[name] })
}

// atPresentRoot changes the paths of the manifest in the directory name, for each move since the manifest was written.
func (s Store) atPresentRoot(entries []Entry, name string) []Entry {
	if s.Moves == nil {
		return entries
	}
	for _, m := range s.Moves() {
		if !m.Older[name] {
			continue
		}
		for i := range entries {
			e := &entries[i]
			e.Path = m.Path(e.Path)
			for _, v := range []*Version{&e.Before, &e.After} {
				v.Twin = m.Path(v.Twin)
				if fsx.Base(v.Source.Dir) == "fs" {
					v.Source.Rel = m.Path(v.Source.Rel)
				}
			}
		}
		Sort(entries)
	}
	return entries
}

func (s Store) parked(id string) string { return s.Path(id) + "/parked" }

// Park takes the files that are about to move out of a layer's tree. It fails with fs.ErrExist if the layer has other
// files at the new path. Unpark must follow in either case.
func (s Store) Park(id string, m Move) error {
	files, from := s.files(id), string(m.From)
	if !fsx.Probe(files + from).Exists() {
		return nil
	}
	if err := move(files+from, s.parked(id)); err != nil {
		return err
	}
	for dir := fsx.Parent(from); dir != "/" && !fsx.Probe(dir).Exists(); dir = fsx.Parent(dir) {
		_ = fsx.Disk.Remove(files + dir) // it stays if it leads to other files
	}
	if to := files + string(m.To); fsx.Probe(to).Exists() {
		if names, err := fsx.Disk.ReadDir(to); err != nil || len(names) > 0 {
			return fs.ErrExist
		}
	}
	return nil
}

// Unpark puts the files that Park has taken out of a layer, if any, at the path root.
func (s Store) Unpark(id, root string) error {
	if !fsx.Probe(s.parked(id)).Exists() {
		return nil
	}
	files := s.files(id)
	var missing []string
	for dir := fsx.Parent(root); !fsx.Probe(files + dir).Exists(); dir = fsx.Parent(dir) {
		missing = append(missing, dir)
	}
	if err := move(s.parked(id), files+root); err != nil {
		return err
	}
	for _, dir := range missing { // a view of home shows these in the place of the real ones
		_ = fsx.Disk.Chmod(files+dir, fsx.Probe(dir).Mode|0o700)
	}
	return nil
}
