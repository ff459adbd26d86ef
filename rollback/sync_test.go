package rollback

import (
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
)

// forgetful ignores some syncs.
type forgetful struct {
	fsx.FS
	ignored nth
	seen    nth
}

// nth names one of the syncs of each path, counting from 1.
type nth map[string]int

func (f *forgetful) ignores(path string) bool {
	f.seen[path]++
	return f.seen[path] == f.ignored[path]
}

func (f *forgetful) Open(path string, flags int) (fsx.File, error) {
	file, err := f.FS.Open(path, flags)
	if err != nil {
		return nil, err
	}
	return forgetfulFile{file, f, path}, nil
}

type forgetfulFile struct {
	fsx.File
	fs   *forgetful
	path string
}

func (f forgetfulFile) Sync() error {
	if f.fs.ignores(f.path) {
		return nil
	}
	return f.File.Sync()
}

// A sweep that passes means something only if it fails without the syncs.
func TestSweepNoticesMissingSync(t *testing.T) {
	const log = "/state/journal/00000001.log"
	for _, test := range []struct {
		name    string
		where   setting
		ignored nth
	}{
		{"staged content", oneVolume, nth{undoDir + "/tx/0/2": 1}},
		{"list of swaps", oneVolume, nth{undoDir + "/tx/intent": 1}},
		{"its name", oneVolume, nth{undoDir + "/tx": 1}},
		{"its directory's name", oneVolume, nth{undoDir: 1}},
		{"journal's name", oneVolume, nth{"/state/journal": 1}},
		{"intent record", oneVolume, nth{log: 1}},
		{"swaps", oneVolume, nth{project: 1, undoDir + "/tx/0": 2}}, // either end of a rename stores it
		{"commit record", oneVolume, nth{log: 2}},
		{"begin record", otherVolume, nth{log: 1}},
		{"backup", otherVolume, nth{undoDir + "/tx/0/2": 1}},
		{"removal of staging", otherVolume, nth{project + "/d": 3}},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := sweep{change: newChange(t, files, test.where), cuts: 6, wrap: func(fs *crashfs.FS) fsx.FS {
				return &forgetful{fs, test.ignored, nth{}}
			}}
			if err := s.run(); err == nil || !strings.Contains(err.Error(), "power cut") {
				t.Errorf("no power cut showed that the syncs %v were missing: %v", test.ignored, err)
			}
		})
	}
}

func TestLargePlanSyncsWholeFilesystems(t *testing.T) {
	m := newChange(t, large(), otherVolume)
	fs, whole, single := m.fs.Clone(), 0, 0
	for _, c := range fs.Crashes(func() { must(t, m.apply(fs, m.plan(m.fs))) }) {
		if c.Op.Name == "syncfs" {
			whole++
		} else if c.Op.Name == "sync" {
			single++
		}
	}
	// Staging is on both volumes, and the swaps on one.
	if whole != 3 || single > 10 {
		t.Errorf("%d syncs of a filesystem and %d of a file", whole, single)
	}
}
