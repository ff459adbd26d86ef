//go:build linux

package mcp

import (
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"
)

// reading is a file as the client last had it. A model thinks for a while before it writes
// one back, and a save of the user's in between would become the task's own deletion.
type reading struct {
	saved   time.Time // when the real file had last been
	content [sha256.Size]byte
	isLossy bool // the client got less than the file holds: it was cut, or is not UTF-8
}

type readingKey struct{ workspace, path string }

const mostReadings = 10_000

func keyOf(c call, path string) readingKey {
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.Project().Root(), path)
	}
	return readingKey{c.Name(), filepath.Clean(path)}
}

func (k readingKey) lastSaved() time.Time {
	info, err := os.Stat(k.path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (s *server) noteReading(key readingKey, saved time.Time, content []byte, isLossy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readings == nil || len(s.readings) == mostReadings {
		s.readings = map[readingKey]reading{}
	}
	next := reading{saved, sha256.Sum256(content), isLossy}
	if last := s.readings[key]; last.content == next.content {
		next.isLossy = isLossy || last.isLossy // reading a part of it gives back nothing of the rest
	}
	s.readings[key] = next
	s.hasReplaced = s.hasReplaced || isLossy && !utf8.Valid(content)
}

// checkNotSavedSince refuses to replace a file that the user has changed since the client read it.
func (s *server) checkNotSavedSince(ctx context.Context, c call, path string) error {
	key := keyOf(c, path)
	s.mu.Lock()
	last, wasRead := s.readings[key]
	s.mu.Unlock()
	if !wasRead || last.saved.Equal(key.lastSaved()) {
		return nil
	}
	now, err := s.load(ctx, c, "write_file", path, catIfFile)
	if err == nil && sha256.Sum256(now) != last.content {
		return advice("nothing was written: the user has saved this file since you read it; " +
			"read it again, or use edit_file")
	}
	return err
}
