//go:build unix

// Package sqlite recognises the files of a SQLite database.
//
// A database is a main file and up to three files beside it. The write-ahead log and the rollback journal hold pages
// that are valid for one exact state of the main file. So a merge that takes some of the four from the workspace and
// some from the real files corrupts the database. The shared-memory file only indexes the log, and is rebuilt when the
// first connection opens.
package sqlite

import (
	"io"
	"os"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// These are the suffixes that the files of a database add to the main file's name.
const (
	Main    = ""
	Log     = "-wal"
	Index   = "-shm"
	Journal = "-journal"
)

// Suffixes lists the suffixes of all four files.
var Suffixes = []string{Main, Log, Index, Journal}

// magic is how each file starts, by suffix. An encrypted main file has no magic, but its log does.
var magic = map[string]string{
	Main:    "SQLite format 3\x00",
	Log:     "\x37\x7f\x06",
	Journal: "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7",
}

// Fits reports whether a main file can have this size. Most files fail the test, and need not be opened.
func Fits(size int64) bool {
	const smallestPage = 512
	return size > 0 && size%smallestPage == 0
}

// Split cuts a path into the path of the database that the file would belong to, and the file's suffix.
func Split(path string) (database, suffix string) {
	for _, suffix := range Suffixes[1:] {
		if database, found := strings.CutSuffix(path, suffix); found && !strings.HasSuffix(database, "/") {
			return database, suffix
		}
	}
	return path, Main
}

// header returns the first bytes of content, or "" if the content is empty or can't be read.
func header(content fsx.Source) string {
	if !content.Kept() {
		return ""
	}
	start := make([]byte, 32)
	n := 0
	_ = content.Use(fsx.Disk, int64(len(start)), func(r io.ReaderAt) (err error) {
		n, err = r.ReadAt(start, 0)
		return err
	})
	return string(start[:n])
}

// Starts reports whether content starts with the magic of the database file that has the given suffix.
func Starts(content fsx.Source, suffix string) bool {
	return magic[suffix] != "" && strings.HasPrefix(header(content), magic[suffix])
}

// Namesake reports whether the file at path is text that merely has the name of a database's file. The header of every
// file of a database holds a NUL. pending is as for Is.
func Namesake(path string, pending func(path string) fsx.Source) bool {
	start := header(pending(path))
	if start == "" && fsx.Probe(path).IsRegular() {
		start = header(fsx.Source{Rel: path})
	}
	return start != "" && !strings.Contains(start, "\x00")
}

// Is reports whether there is a database at path, among the real files or in a workspace. pending returns the
// workspace's content for a path, or the zero Source.
func Is(path string, pending func(path string) fsx.Source) bool {
	for _, suffix := range Suffixes {
		if Starts(pending(path+suffix), suffix) {
			return true
		}
		if fsx.Probe(path+suffix).IsRegular() && Starts(fsx.Source{Rel: path + suffix}, suffix) {
			return true
		}
	}
	return false
}

// Empty returns the main file of a database that has no tables, and is in WAL mode.
func Empty() []byte {
	page := make([]byte, 4096)
	// The page size, the versions that mean WAL, and the three fixed fractions.
	copy(page, magic[Main]+"\x10\x00\x02\x02\x00\x40\x20\x20")
	// The schema: a leaf with no cells, whose content starts at the page's end.
	copy(page[100:], "\x0d\x00\x00\x00\x00\x10\x00")
	return page
}

// Hold takes the shared lock that every open connection holds, until the file is closed. No other connection then
// believes that it is the last, so none deletes the log or the log's index.
func Hold(database *os.File) error {
	const sharedFirst, sharedSize = 0x40000002, 510
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: sharedFirst, Len: sharedSize}
	return unix.FcntlFlock(database.Fd(), unix.F_SETLKW, &lock)
}
