package store

import (
	"errors"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Two directories hold notes of the layers that were last made for any workspace: frozen/ for git's state, and
// snapshots/ for the project's files. The first line of a note is the ID of its layer. They are only caches.

// FrozenDir returns the directory of a gitdir.Freezer's notes.
func (s *Store) FrozenDir() string { return s.dir + "/frozen" }

// SnapshotsDir returns the cache of a ground.Source.
func (s *Store) SnapshotsDir() string { return s.dir + "/snapshots" }

// notes returns the files in both, by path.
func (s *Store) notes() map[string]fsx.Stat {
	all := map[string]fsx.Stat{}
	for _, dir := range []string{s.FrozenDir(), s.SnapshotsDir()} {
		notes, _ := s.list(dir) // without them, the next run makes the layers again
		for _, note := range notes {
			all[dir+"/"+note.Name] = note.Stat
		}
	}
	return all
}

// notedLayers returns the IDs that the notes name.
func (s *Store) notedLayers() (ids []string) {
	for file := range s.notes() {
		data, _ := fsx.ReadFile(s.fs, file)
		id, _, _ := strings.Cut(string(data), "\n")
		ids = append(ids, id)
	}
	return ids
}

// DropNotes leaves to the next collection the noted layers that have not been used for some time.
func (s *Store) DropNotes(unusedFor time.Duration) (err error) {
	for file, st := range s.notes() {
		if time.Since(time.Unix(0, st.Mtime)) >= unusedFor {
			err = errors.Join(err, fsx.RemoveAll(s.fs, file))
		}
	}
	return err
}

// Snapshots returns how many bases are kept, and the space that all ground layers take.
// A file that the project has too, by a hard link, takes none.
func (s *Store) Snapshots() (count int, bytes int64) {
	layers, _ := s.list(s.dir + "/layers") // then there are none
	counted := map[uint64]bool{}
	for _, item := range layers {
		layer := overlay.Layer{ID: item.Name}
		if !layer.IsGround() {
			continue
		}
		if layer.IsBase() {
			count++
		}
		files := s.Layers.Path(layer.ID) + "/fs"
		_ = fsx.Walk(files, func(path string, st fsx.Stat) bool { // what can't be listed is not counted
			if !counted[st.Ino] && fsx.Probe(path[len(files):]).Ino != st.Ino {
				counted[st.Ino] = true
				bytes += st.Used
			}
			return true
		})
	}
	return count, bytes
}
