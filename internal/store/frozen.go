//go:build unix

package store

import (
	"errors"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
)

// The directory frozen/ has a gitdir.Freezer's notes of the last layers that it made. They are only a cache.

// FrozenDir returns that directory.
func (s *Store) FrozenDir() string { return s.dir + "/frozen" }

// frozenLayers returns the IDs that the notes name.
func (s *Store) frozenLayers() (ids []string) {
	notes, _ := s.list(s.FrozenDir()) // without them, the next run freezes again
	for _, note := range notes {
		data, _ := fsx.ReadFile(s.fs, s.FrozenDir()+"/"+note.Name)
		ids = append(ids, gitdir.NotedLayer(data))
	}
	return ids
}

// DropFrozen leaves to the next collection the layers that were frozen longer ago than age.
func (s *Store) DropFrozen(age time.Duration) error {
	notes, err := s.list(s.FrozenDir())
	for _, note := range notes {
		if time.Since(time.Unix(0, note.Mtime)) >= age {
			err = errors.Join(err, fsx.RemoveAll(s.fs, s.FrozenDir()+"/"+note.Name))
		}
	}
	return err
}
