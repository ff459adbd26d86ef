package store

import (
	"errors"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Two directories hold notes that name the layers last made for any workspace, so that other runs can reuse them:
// frozen/ for git's state, and snapshots/ for the project's files. The first line of a note is the ID of its layer. The
// notes are only a cache.

// FrozenDir returns the directory of a gitdir.Freezer's notes.
func (s *Store) FrozenDir() string { return s.dir + "/frozen" }

// SnapshotsDir returns the directory of a ground.Source's notes.
func (s *Store) SnapshotsDir() string { return s.dir + "/snapshots" }

// notes returns the notes in both directories, by path.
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

// DropNotes deletes the notes that have not been used for the given time. The next collection then deletes their
// layers, unless a workspace needs them.
func (s *Store) DropNotes(unusedFor time.Duration) (err error) {
	for file, st := range s.notes() {
		if time.Since(time.Unix(0, st.Mtime)) >= unusedFor {
			err = errors.Join(err, fsx.RemoveAll(s.fs, file))
		}
	}
	return err
}

// Snapshots returns how many full copies of the project are kept, and the space that the layers of all grounds take. A
// file that is a hard link to a real file counts as no space.
func (s *Store) Snapshots() (count int, bytes int64) {
	layers, _ := s.list(s.dir + "/layers") // then there are none
	counted := map[uint64]bool{}
	for _, item := range layers {
		layer := overlay.Layer{ID: item.Name}
		if !layer.IsGround() {
			continue
		}
		if layer.IsFullCopy() {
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
