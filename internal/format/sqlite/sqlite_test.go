package sqlite

import (
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

func TestSplit(t *testing.T) {
	for path, want := range map[string][2]string{
		"/a.db":      {"/a.db", Main},
		"/a.db-wal":  {"/a.db", Log},
		"/a-journal": {"/a", Journal},
		"/d/-shm":    {"/d/-shm", Main},
	} {
		if database, suffix := Split(path); [2]string{database, suffix} != want {
			t.Errorf("%s gives %q and %q", path, database, suffix)
		}
	}
}

func TestAnyFileTellsADatabase(t *testing.T) {
	dir := t.TempDir()
	content := map[string]string{
		"plain": magic[Main], "plain-journal": "Dear diary", "plain-shm": "\x18\xe2\x2d\x00",
		"encrypted": "noise", "encrypted-wal": magic[Log] + "\x82\x00",
		"text": "SQLite format 4", "text-wal": "words",
	}
	pending := func(path string) fsx.Source {
		if text, found := content[fsx.Base(path)]; found {
			return fsx.InMemory([]byte(text))
		}
		return fsx.Source{}
	}
	for name, want := range map[string]bool{"plain": true, "encrypted": true, "text": false, "absent": false} {
		if Is(dir+"/"+name, pending) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
	for name, want := range map[string]bool{"plain-journal": true, "plain-shm": false, "plain-wal": false} {
		if Namesake(dir+"/"+name, pending) != want {
			t.Errorf("%s as a namesake: want %v", name, want)
		}
	}
}
