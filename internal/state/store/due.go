package store

import (
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// With this much garbage, a collection does not wait for its hour.
const (
	fullTrash    = 250     // items in the trash; each run leaves one, of about 50 KiB
	muchReplaced = 8 << 20 // bytes of replaced layers; each commit of the user's replaces copies of git's index
)

// CollectionDue reports whether it is time to collect all projects: an hour has passed since the last collection, or a
// minute has and there is much garbage. If so, it notes that the caller is starting a collection.
func (s *Store) CollectionDue() bool {
	stamp := s.State + "/collected"
	last := fsx.Probe(stamp)
	passed := time.Since(time.Unix(0, last.Mtime))
	if passed < time.Minute || passed < time.Hour && !s.hasMuchGarbage() {
		return false
	}
	s.replaced.Store(0)
	err := fsx.WriteFile(fsx.Disk, stamp, []byte{'\n'}, false)
	return err == nil && last.Exists()
}

// NoteReplaced tells CollectionDue that a running task's view has gone from one list of layers to another.
func (s *Store) NoteReplaced(from, to overlay.Stack) {
	for _, layer := range from {
		if !slices.Contains(to, layer) {
			s.replaced.Add(layer.Bytes)
		}
	}
}

func (s *Store) hasMuchGarbage() bool {
	names, _ := s.fs.ReadDir(s.dir + "/trash") // there may be none
	return len(names) >= fullTrash || s.replaced.Load() >= muchReplaced
}
