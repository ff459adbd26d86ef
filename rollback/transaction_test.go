package rollback

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
)

// The scenarios mean the same on a real disk as in crashfs.
func TestApplyAndUndoOnDisk(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	wide := scenario{name: "staged in parallel", to: tree{}}
	for i := range 36 {
		wide.to["/"+strings.Repeat("f", i+1)] = link("target")
	}
	for _, s := range append([]scenario{wide}, scenarios...) {
		t.Run(s.name, func(t *testing.T) {
			top := t.TempDir()
			t.Cleanup(func() { must(t, fsx.RemoveAll(fsx.Disk, top)) })
			m := layOutChange(t, fsx.Disk, top, s)
			plan := m.plan(fsx.Disk)
			must(t, m.apply(fsx.Disk, plan), differs(readTree(fsx.Disk, m.root), m.to))
			undo := m.reverse(plan)
			must(t, undo.apply(fsx.Disk, undo.plan(fsx.Disk)), differs(readTree(fsx.Disk, m.root), m.from))
		})
	}
}

// Whenever the user saves during an apply, either it fails or their save comes after its swap.
func TestSaveDuringApply(t *testing.T) {
	for _, where := range []setting{oneVolume, otherVolume} {
		m := newChange(t, files, where)
		for _, path := range []string{"/replaced", "/d/added", "/d/deleted"} {
			for at, saved := 0, true; saved; at++ {
				fs, count := m.fs.Clone(), 0
				fs.Before = func(crashfs.Op) error {
					if count++; count > at {
						fs.Before = nil
						save(t, fs, project+path, "mine")
					}
					return nil
				}
				err, want := m.apply(fs, m.plan(m.fs)), m.to
				if _, changed := errors.AsType[*ChangedError](err); changed {
					err, want = nil, m.from
				}
				saved = fs.Before == nil
				if saved {
					expected := want.with(tree{path: file("mine")})
					if err := errors.Join(err, differs(readTree(fs, project), expected)); err != nil {
						t.Fatalf("%s, %s saved at operation %d: %v", where.name, path, at, err)
					}
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	s := scenario{
		from:  tree{"/d": dir(0o755), "/d/f": file("gone"), "/f": file("old"), "/p": dir(0o755)},
		to:    tree{"/f": file("new"), "/p": dir(0o755), "/p/added": file("fresh")},
		locks: []string{"/f.lock"},
	}
	for name, test := range map[string]struct {
		path, data string
		want       any
	}{
		"edited":                    {project + "/f", "odd", new(*ChangedError)},
		"added":                     {project + "/p/added", "mine", new(*ChangedError)},
		"added in a deleted parent": {project + "/d/mine", "mine", new(*ChangedError)},
		"edited in one":             {project + "/d/f", "mine", new(*ChangedError)},
		"relied on":                 {project + "/untouched", "moves", new(*ChangedError)},
		"locked":                    {project + "/f.lock", "", new(*LockedError)},
		"source altered":            {"/state/layer/1", "now", new(*CorruptError)},
		"source cut short":          {"/state/layer/1", "", new(*CorruptError)},
	} {
		for _, where := range settings {
			m := newChange(t, s, where)
			plan := m.plan(m.fs)
			relied, err := m.fs.Lstat(project + "/untouched")
			plan.Unchanged = map[string]fsx.Stat{project + "/untouched": relied}
			must(t, err, fsx.WriteFile(m.fs, test.path, []byte(test.data), false))
			before := readTree(m.fs, project)
			if err := m.apply(m.fs, plan); !errors.As(err, test.want) {
				t.Errorf("%s, %s: got %v", name, where.name, err)
			}
			if err := differs(readTree(m.fs, project), before); err != nil {
				t.Errorf("%s, %s: %v", name, where.name, err)
			}
		}
	}
}

func TestNoteMustBeJSON(t *testing.T) {
	m := newChange(t, files, oneVolume)
	plan := m.plan(m.fs)
	plan.Note = []byte("{")
	if m.apply(m.fs, plan) == nil {
		t.Error("the change was committed without its note")
	}
}

func TestCancelDuringSwaps(t *testing.T) {
	m := newChange(t, files, oneVolume)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p, err := m.start(m.fs)
	must(t, err)
	m.fs.Before = func(op crashfs.Op) error {
		if op.Name == "move" {
			cancel()
		}
		return nil
	}
	if err := transact(ctx, m.fs, p.log, m.plan(m.fs)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	must(t, differs(readTree(m.fs, project), m.from))
}

// A failed apply that can't take a file back must not claim that nothing changed.
func TestFailureNamesWhatIsLeft(t *testing.T) {
	m := newChange(t, files, oneVolume)
	m.fs.Before = func(op crashfs.Op) error {
		if op.Name != "sync" || op.Path != project {
			return nil
		}
		m.fs.Before = nil
		save(t, m.fs, project+"/replaced", "mine")
		return unix.EIO
	}
	err := m.apply(m.fs, m.plan(m.fs))
	if err == nil || !strings.Contains(err.Error(), project+"/replaced") ||
		!strings.Contains(err.Error(), undoDir+"/tx.rescued") {
		t.Errorf("got %v", err)
	}
}
