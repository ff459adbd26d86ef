package rollback

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/testing/crashfs"
)

var faults = []crashfs.Fault{
	{Errno: unix.ENOSPC},
	{Errno: unix.ENOSPC, ForGood: true},
	{Errno: unix.EIO},
	{Errno: unix.EIO, ForGood: true},
}

func TestFailEveryOperation(t *testing.T) {
	count := 0
	eachChange(t, scenarios, settings, func(t *testing.T, m change) {
		s, plan := sweep{change: m}, m.plan(m.fs)
		for _, fault := range faults {
			for ; ; fault.At++ {
				fs := m.fs.Clone()
				hit := fs.Inject(fault)
				failure := m.apply(fs, plan)
				fs.Before = nil
				if !hit() {
					break
				}
				if err := s.afterFailure(fs, fault, failure); err != nil {
					t.Fatalf("%s with %+v gave %q: %v", m.id, fault, fmt.Sprint(failure), err)
				}
				count++
			}
		}
	})
	t.Logf("injected %d faults", count)
}

// afterFailure checks that Apply told the truth, and that it stays true.
func (s *sweep) afterFailure(fs *crashfs.FS, fault crashfs.Fault, failure error) error {
	want := notApplied
	switch {
	case failure == nil:
		want = applied
	case !errors.Is(failure, fault.Errno):
		return errors.New("the cause is hidden")
	case strings.Contains(failure.Error(), "finish the change or take it back"):
		want = either
	case !strings.Contains(failure.Error(), "the next ws command"):
		if err := differs(readTree(fs, project), s.from); err != nil {
			return fmt.Errorf("before any recovery: %w", err)
		}
	}
	s.seed++
	if _, _, err := s.recovered(fs.PowerCut(s.seed), want); err != nil {
		return fmt.Errorf("power cut with seed %d: %w", s.seed, err)
	}
	if fault.Errno == unix.EIO { // it mostly leaves what ENOSPC does, so spare the second apply
		_, _, err := s.recovered(fs, want)
		return err
	}
	return s.survives(fs, want)
}

func TestFailEveryOperationOfRecovery(t *testing.T) {
	count := 0
	eachChange(t, scenarios, settings, func(t *testing.T, m change) {
		s, killed := sweep{change: m}, m.killedBeforeCommit(t)
		for _, fault := range faults {
			for ; ; fault.At++ {
				fs := killed.Clone()
				hit := fs.Inject(fault)
				_, failure := m.start(fs)
				fs.Before = nil
				if !hit() {
					break
				}
				if failure == nil {
					must(t, differs(readTree(fs, project), m.from))
				}
				if _, _, err := s.recovered(fs, notApplied); err != nil {
					t.Fatalf("%s with %+v gave %q: %v", m.id, fault, fmt.Sprint(failure), err)
				}
				count++
			}
		}
	})
	t.Logf("injected %d faults", count)
}

// Staging is the likeliest thing to fill the disk, and then the end record fits only without it.
func TestDiskFilledByStaging(t *testing.T) {
	for _, last := range []string{undoDir + "/tx/0/2", project + "/replaced"} {
		s := sweep{change: newChange(t, files, oneVolume)}
		fs, full := s.fs.Clone(), false
		fs.Before = func(op crashfs.Op) error {
			if op.Path == last && op.Writes && !full {
				full = true
				return unix.ENOSPC
			} else if full && op.Name == "write" && holds(fs.Clone(), undoDir, "fresh") {
				return unix.ENOSPC
			}
			return nil
		}
		var err error
		for _, c := range fs.Crashes(func() { err = s.apply(fs, s.plan(s.fs)) }) {
			must(t, s.aftermaths(c.FS, 3, func(fs *crashfs.FS) error { return s.survives(fs, notApplied) }))
		}
		if !errors.Is(err, unix.ENOSPC) || strings.Contains(err.Error(), "the next ws command") {
			t.Errorf("full at %s: got %v", last, err)
		}
	}
}
