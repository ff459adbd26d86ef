package mcp

import (
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/ws/ws/overlay"
)

// reading records a file as the client last read or wrote it. A model thinks for a while before it writes a file back.
// If the user saved the file in between, the write would remove the user's edit, and look like the task's own change.
type reading struct {
	saved   time.Time // the real file's modification time
	content [sha256.Size]byte
	size    int
	shown   int  // how many bytes of this version the client has been shown, over all its reads
	isStale bool // the client has read an earlier version, and not all of this one
	isUTF8  bool
}

type readingKey struct{ workspace, path string }

const mostReadings = 10_000

func keyOf(c call, path string) readingKey {
	return readingKey{c.Name(), c.realPath(filepath.Clean(path))}
}

func (k readingKey) lastSaved() time.Time {
	info, err := os.Stat(k.path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// noteReading records that the client has been shown some bytes of a file's content.
func (s *server) noteReading(key readingKey, saved time.Time, content []byte, shown int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readings == nil || len(s.readings) == mostReadings {
		s.readings = map[readingKey]reading{}
	}
	next := reading{saved: saved, content: sha256.Sum256(content), size: len(content), shown: shown}
	next.isUTF8 = utf8.Valid(content) || !overlay.IsText(content)
	last, wasRead := s.readings[key]
	if last.content == next.content {
		next.shown += last.shown
	}
	next.isStale = next.shown < next.size && wasRead && (last.isStale || !last.saved.Equal(saved))
	s.readings[key] = next
	s.hasReplaced = s.hasReplaced || !next.isUTF8
}

// checkNotSavedSince refuses to replace a file that the user has changed since the client read it.
func (s *server) checkNotSavedSince(ctx context.Context, c call, path string) error {
	key := keyOf(c, path)
	s.mu.Lock()
	last, wasRead := s.readings[key]
	s.mu.Unlock()
	if !wasRead || last.saved.Equal(key.lastSaved()) && !last.isStale {
		return nil
	}
	now, err := s.load(ctx, c, "write_file", path, catIfFile)
	if err == nil && (last.isStale || sha256.Sum256(now) != last.content) {
		return advice("nothing was written: the user has saved this file since you read it; " +
			"read all of it again, or use edit_file")
	}
	return err
}
