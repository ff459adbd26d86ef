package rollback

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
)

// Wherever the apply stopped and whatever the user then wrote to, their edit
// stays, and the other files go one way together.
func TestEditAfterCrash(t *testing.T) {
	edits := map[string]func(fs fsx.FS, path string){
		"by rename": func(fs fsx.FS, path string) { save(t, fs, path, "mine") },
		"in place": func(fs fsx.FS, path string) {
			must(t, fsx.WriteFile(fs, path, []byte("mine"), false), fs.Chmod(path, 0o644))
		},
	}
	for _, where := range settings {
		m := newChange(t, files, where)
		disk := m.fs.Clone()
		for _, c := range disk.Crashes(func() { must(t, m.apply(disk, m.plan(m.fs))) }) {
			for _, path := range []string{"/replaced", "/d/added", "/d/deleted"} {
				for how, edit := range edits {
					fs := c.FS.Clone()
					found := readTree(fs, project)[path]
					edit(fs, project+path)
					if err := m.keepsEdit(fs, path, found); err != nil {
						t.Fatalf("%s, killed before %v, %s edited %s: %v", where.name, c.Op, path, how, err)
					}
				}
			}
		}
	}
}

// keepsEdit recovers, after the user wrote to a path at which they found something.
func (m change) keepsEdit(fs *crashfs.FS, path string, found entry) error {
	p, err := m.start(fs)
	if err == nil {
		err = p.collect(fs)
	}
	if err != nil {
		return err
	}
	want, got := m.from, readTree(fs, project)
	if old := m.from[path]; p.committed[m.id] {
		want = m.to
	} else if found != old && !slices.Equal(p.recovery.Edited, []string{project + path}) {
		return fmt.Errorf("recovery reported %q", p.recovery.Edited)
	} else if found != old && old.mode.Exists() && !holds(fs, p.recovery.Saved, old.data) {
		return fmt.Errorf("the old content is not in %q", p.recovery.Saved)
	}
	for name := range got {
		if p.recovery.Saved != "" && fsx.Within(project+name, p.recovery.Saved) && m.from[path].mode.Exists() {
			delete(got, name)
		}
	}
	return differs(got, want.with(tree{path: file("mine")}))
}

// The displaced file is the only copy of the user's work, so no crash of the
// recovery may leave it where the collector takes it.
func TestRescueSurvivesCrashes(t *testing.T) {
	for _, where := range settings {
		s := sweep{change: newChange(t, files, where)}
		disk := s.killedBeforeCommit(t)
		save(t, disk, project+"/replaced", "mine")
		for _, c := range disk.Crashes(func() { _, _ = s.start(disk) }) {
			err := s.aftermaths(c.FS, 6, func(fs *crashfs.FS) error {
				p, err := s.start(fs)
				if err != nil {
					return err
				}
				must(t, p.collect(fs))
				got := readTree(fs, project)
				if !holds(fs, undoDir, "old") || got["/replaced"] != file("mine") || got["/d/deleted"] != file("gone") {
					return fmt.Errorf("the project has %v and the state %v", got, readTree(fs, undoDir))
				}
				return nil
			})
			if err != nil {
				t.Fatalf("%s, before %v: %v", where.name, c.Op, err)
			}
		}
	}
}

func TestDirectoryRemovedAfterCrash(t *testing.T) {
	m := newChange(t, files, oneVolume)
	fs := m.killedBeforeCommit(t)
	must(t, fsx.RemoveAll(fs, project+"/d"))
	p, err := m.start(fs)
	must(t, err, p.collect(fs))
	if !slices.Equal(p.recovery.Edited, []string{project + "/d/deleted"}) || !holds(fs, p.recovery.Saved, "gone") {
		t.Errorf("recovery gave %+v", p.recovery)
	}
}

func TestTransientFileIsNotBroughtBack(t *testing.T) {
	m := newChange(t, files, oneVolume)
	plan, disk := m.plan(m.fs), m.fs.Clone()
	plan.Ops[2].Transient = true
	crashes := disk.Crashes(func() { must(t, m.apply(disk, plan)) })
	fs := crashes[slices.IndexFunc(crashes, func(c crashfs.Crash) bool { return holds(c.FS, project, "new") })].FS
	must(t, fs.Remove(project+"/replaced"))
	p, err := m.start(fs)
	delete(m.from, "/replaced")
	must(t, err, differs(readTree(fs, project), m.from))
	if len(p.recovery.Edited) > 0 {
		t.Errorf("recovery reported %q", p.recovery.Edited)
	}
}

// git clean deletes staging that is in the project, with all that was displaced into it.
func TestStagingRemovedAfterCrash(t *testing.T) {
	m := newChange(t, files, otherVolume)
	fs := m.killedBeforeCommit(t)
	must(t, fsx.RemoveAll(fs, project+"/d/.ws-stage-tx"))
	p, err := m.start(fs)
	must(t, err, p.collect(fs))
	if r := p.recovery; len(r.Edited) != 3 || !holds(fs, r.Saved, "old") || !holds(fs, r.Saved, "gone") {
		t.Errorf("recovery gave %+v, and the state has %v", r, readTree(fs, undoDir))
	}
}

// unmounted shows /home as the empty directory that it is mounted on.
type unmounted struct{ fsx.FS }

func (u unmounted) Lstat(path string) (fsx.Stat, error) {
	if fsx.Beneath(path, "/home") {
		return fsx.Stat{}, nil
	} else if path == "/home" {
		path = "/state"
	}
	return u.FS.Lstat(path)
}

// After a reboot, the collector may get to a project before its disk is mounted.
func TestRecoveryWaitsForVolume(t *testing.T) {
	s := sweep{change: newChange(t, files, otherVolume)}
	fs := s.killedBeforeCommit(t)
	if _, err := s.start(unmounted{fs}); err == nil || !strings.Contains(err.Error(), "/home is not mounted") {
		t.Errorf("recovery without the volume gave %v", err)
	}
	must(t, s.survives(fs, notApplied))
}

// Without the list nothing can be taken back. That is said once, and doesn't stop ws for good.
func TestListOfSwapsLost(t *testing.T) {
	for name, lose := range map[string]func(fsx.FS) error{
		"damaged":   func(fs fsx.FS) error { return fsx.WriteFile(fs, undoDir+"/tx/intent", []byte("junk"), true) },
		"removed":   func(fs fsx.FS) error { return fs.Remove(undoDir + "/tx/intent") },
		"collected": func(fs fsx.FS) error { return fsx.RemoveAll(fs, undoDir+"/tx") },
	} {
		m := newChange(t, files, oneVolume)
		fs := m.killedBeforeCommit(t)
		must(t, lose(fs))
		if _, err := m.start(fs); err == nil || !strings.Contains(err.Error(), "may be partly") {
			t.Errorf("%s: the first recovery gave %v", name, err)
		}
		p, err := m.start(fs)
		must(t, err, p.collect(fs))
		if name != "collected" && !holds(fs, undoDir, "old") {
			t.Errorf("%s: what was displaced is gone", name)
		}
	}
}

// On a read-only mount, even removing what is not there fails.
func TestReadOnlyVolume(t *testing.T) {
	s := sweep{change: newChange(t, files, otherVolume)}
	fs := s.fs.Clone()
	fs.Before = func(op crashfs.Op) error {
		if op.Writes && op.Name != "sync" && fsx.Within(op.Path, "/home") {
			return unix.EROFS
		}
		return nil
	}
	if err := s.apply(fs, s.plan(fs)); err == nil {
		t.Fatal("the apply succeeded")
	}
	_, _, err := s.recovered(fs, notApplied)
	must(t, err)
}
