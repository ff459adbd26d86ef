// Package survey finds files by their names or content, without listing or reading a tree each time.
//
// It remembers, for each directory, what was of interest in it. A name can't come or go
// without changing its directory's ctime, so a later search costs one stat for each
// directory, and lists only those that have changed.
package survey

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// Verdict is what to do with an entry.
type Verdict byte

// Memos store these.
const (
	Pass   Verdict = 0
	Report Verdict = 'r'
	Enter  Verdict = 'e'
)

// Search is a question about a tree.
type Search struct {
	Root string
	// Judge must go by nothing but its arguments and Key.
	Judge func(path string, isDir bool) Verdict
	Key   string
	Memo  string // a directory that only the caller can write to; "" for none

	known, seen map[string]listing // by directory
	changed     bool
	settled     int64 // a directory that has changed since may change again and keep its ctime
	found       []string
	unlisted    []string
}

// listing is one directory.
type listing struct {
	stamp   string
	entries string // each is its verdict, its name and a slash
}

// Run returns the paths to report, and the directories that could not be listed.
func (s *Search) Run() (found, unlisted []string) {
	s.known = s.load()
	s.seen = make(map[string]listing, len(s.known))
	s.settled = time.Now().Add(-20 * time.Millisecond).UnixNano()
	s.visit(s.Root, fsx.Probe(s.Root))
	if s.changed || len(s.seen) != len(s.known) {
		s.save()
	}
	return s.found, s.unlisted
}

func (s *Search) visit(dir string, st fsx.Stat) {
	entries, err := s.entries(dir, st)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.unlisted = append(s.unlisted, dir)
		return
	}
	var inner []string
	for entry := range strings.FieldsFuncSeq(entries, func(r rune) bool { return r == '/' }) {
		path := dir + "/" + entry[1:]
		if Verdict(entry[0]) == Report {
			s.found = append(s.found, path)
		} else {
			inner = append(inner, path)
		}
	}
	for i, st := range fsx.ProbeAll(inner) {
		s.visit(inner[i], st)
	}
}

func (s *Search) entries(dir string, st fsx.Stat) (string, error) {
	stamp := fmt.Sprint(st.Ino, st.Ctime)
	if old := s.known[dir]; old.stamp == stamp && st.IsDir() {
		s.seen[dir] = old
		return old.entries, nil
	}
	children, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var entries strings.Builder
	for _, child := range children {
		if verdict := s.Judge(dir+"/"+child.Name(), child.IsDir()); verdict != Pass {
			entries.WriteString(string(rune(verdict)) + child.Name() + "/")
		}
	}
	if st.IsDir() && latestChange(st) < s.settled {
		s.seen[dir] = listing{stamp, entries.String()}
		s.changed = true
	}
	return entries.String(), nil
}

// A memo is the SHA-256 of the rest, and then each directory's path, stamp and entries, with a NUL after each.
func (s *Search) file() string {
	name := sha256.Sum256([]byte(s.Root + "\x00" + s.Key))
	return fmt.Sprintf("%s/%x", s.Memo, name[:8])
}

func (s *Search) load() map[string]listing {
	if s.Memo == "" {
		return nil
	}
	data, _ := os.ReadFile(s.file()) // without it, all is listed
	sum, rows := data[:min(len(data), sha256.Size)], data[min(len(data), sha256.Size):]
	if actual := sha256.Sum256(rows); !bytes.Equal(sum, actual[:]) {
		return nil
	}
	fields := strings.Split(string(rows), "\x00")
	known := make(map[string]listing, len(fields)/3)
	for ; len(fields) >= 3; fields = fields[3:] {
		known[fields[0]] = listing{stamp: fields[1], entries: fields[2]}
	}
	return known
}

// mostMemos bounds what searches with ever new keys leave behind.
const mostMemos = 32

func (s *Search) save() {
	if s.Memo == "" {
		return
	}
	if names, _ := fsx.Disk.ReadDir(s.Memo); len(names) > mostMemos {
		_ = fsx.RemoveAll(fsx.Disk, s.Memo)
	}
	var rows []byte
	for dir, l := range s.seen {
		rows = fmt.Appendf(rows, "%s\x00%s\x00%s\x00", dir, l.stamp, l.entries)
	}
	sum := sha256.Sum256(rows)
	// Only speed depends on these, and a file that is torn matches nothing.
	_ = os.Mkdir(s.Memo, 0o700)
	_ = os.WriteFile(s.file(), append(sum[:], rows...), 0o600)
}
