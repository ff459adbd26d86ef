// Package survey finds files by their names or content, without listing or reading a whole tree each time.
//
// A search keeps a memo: a file that records, for each directory, its inode, its ctime and the entries of interest. A
// name can't come or go without changing its directory's ctime, so a later search costs one stat for each directory,
// and lists only those that have changed.
//
// The memo affects only speed. A damaged memo is ignored, and a directory that has changed very recently is not
// recorded, because a second change might leave it with the same ctime.
//
// For example, a search for .env files lists every directory the first time. The user then creates api/.env. The next
// search finds a new ctime only on api, lists api, and takes the rest from the memo.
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

// Verdict says what a search does with one entry of a directory.
type Verdict byte

// Pass ignores an entry, Report adds it to the result, and Enter searches inside it. Memos store these values.
const (
	Pass   Verdict = 0
	Report Verdict = 'r'
	Enter  Verdict = 'e'
)

// Search describes one search of the tree beneath Root.
type Search struct {
	Root string
	// Judge gives the verdict on an entry. Verdicts are remembered, so Judge must depend only on its arguments and Key.
	Judge func(path string, isDir bool) Verdict
	// Key identifies the question. Searches with the same Root and Key share a memo.
	Key string
	// Memo is the directory for memos, which only the caller may be able to write to. With "", nothing is remembered.
	Memo string

	known, seen map[string]listing // by directory
	changed     bool
	settled     int64 // a directory changed after this time is too recent to record
	found       []string
	unlisted    []string
}

// listing is what a memo records about one directory.
type listing struct {
	stamp   string
	entries string // each is its verdict, its name and a slash
}

// Run returns the paths with the verdict Report, and the directories that could not be listed.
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

// file returns the memo's path. A memo holds the SHA-256 of the rest of the file, and then each directory's path, stamp
// and entries, with a NUL after each.
func (s *Search) file() string {
	name := sha256.Sum256([]byte(s.Root + "\x00" + s.Key))
	return fmt.Sprintf("%s/%x", s.Memo, name[:8])
}

func (s *Search) load() map[string]listing {
	if s.Memo == "" {
		return nil
	}
	data, _ := os.ReadFile(s.file()) // without the memo, every directory is listed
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
