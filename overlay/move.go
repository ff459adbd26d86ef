package overlay

import "github.com/ws/ws/internal/base/fsx"

// A manifest can't be rewritten when the project moves, since the journal holds its hash. So a layer's files are moved
// once, and the manifest's paths are changed whenever it is read.

// atPresentRoot changes the paths of the manifest in the directory name, if the project has moved since it was written.
func (s Store) atPresentRoot(entries []Entry, name string) []Entry {
	if s.FormerRoots == nil {
		return entries
	}
	former := string(s.FormerRoots()[name])
	if former == "" || former == s.Project {
		return entries
	}
	for i := range entries {
		e := &entries[i]
		e.Path = fsx.Moved(e.Path, former, s.Project)
		for _, v := range []*Version{&e.Before, &e.After} {
			v.Twin = fsx.Moved(v.Twin, former, s.Project)
			if fsx.Base(v.Source.Dir) == "fs" {
				v.Source.Rel = fsx.Moved(v.Source.Rel, former, s.Project)
			}
		}
	}
	Sort(entries)
	return entries
}

// MoveFiles puts a layer's files of the project at the project's new path. If it is interrupted, it can be repeated.
func (s Store) MoveFiles(id, root string) error {
	files, aside := s.files(id), s.Path(id)+"/moving" // either path may lie within the other
	if !fsx.Probe(aside).Exists() && fsx.Probe(files+s.Project).Exists() {
		if err := move(files+s.Project, aside); err != nil {
			return err
		}
	}
	if !fsx.Probe(aside).Exists() {
		return nil
	}
	for dir := fsx.Parent(s.Project); dir != "/" && !fsx.Probe(dir).Exists(); dir = fsx.Parent(dir) {
		_ = fsx.Disk.Remove(files + dir) // it stays if it leads to other files
	}
	var missing []string
	for dir := fsx.Parent(root); !fsx.Probe(files + dir).Exists(); dir = fsx.Parent(dir) {
		missing = append(missing, dir)
	}
	if err := move(aside, files+root); err != nil {
		return err
	}
	for _, dir := range missing { // a view of home shows these in the place of the real ones
		_ = fsx.Disk.Chmod(files+dir, fsx.Probe(dir).Mode|0o700)
	}
	return nil
}
