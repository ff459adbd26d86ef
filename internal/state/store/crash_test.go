package store

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// The sweep stops a store's whole life at each of its file operations, by a kill and by
// power cuts, and checks what the next command finds. Only the locks and the key are real.

// files is more than a record names, so that the apply has a list of paths.
const files = pathsInRecord + 1

// life is a workspace that is made, applied, undone and purged.
type life struct {
	t    *testing.T
	real *Store // for its paths
}

// stage is how far a life has come.
type stage int

const (
	begun stage = iota
	applied
	undone
)

func (l life) on(disk *crashfs.FS) *Store {
	s := At(l.real.State, l.real.Project, l.real.notify)
	s.fs = disk
	s.Layers.Manifests = disk
	return s
}

func (l life) file(n int) string { return fmt.Sprintf("%s/%02d", l.real.Project, n) }

// rewrite returns the plan that gives every file some content, with the entries that would undo it.
func (l life) rewrite(s *Store, data string) (plan rollback.Plan, undo []overlay.Entry, paths []string) {
	plan.Dir = s.NewTransaction()
	for n := range files {
		path := l.file(n)
		old, err := fsx.ReadFile(s.fs, path)
		must(l.t, err)
		plan.Ops = append(plan.Ops, rollback.Op{Path: path, Old: s.probe(path), New: content(data)})
		undo = append(undo, overlay.Entry{Path: path, After: overlay.WithData(fsx.Regular|0o644, old)})
		paths = append(paths, path)
	}
	return plan, undo, paths
}

func (l life) apply(s *Store) {
	step(l.t, s, "other")
	step(l.t, s, "work")
	state := current(l.t, s)
	plan, undo, paths := l.rewrite(s, "new")
	must(l.t, s.Transact(l.t.Context(), plan, undo, Applied{Workspace: "work", Was: state.Head("work"), Paths: paths}))
}

func (l life) undo(s *Store) {
	step(l.t, s, "other")
	ops, err := s.Operations(l.t.Context())
	must(l.t, err)
	plan, _, paths := l.rewrite(s, "old")
	must(l.t, s.Transact(l.t.Context(), plan, nil, Undone{
		Of:        ops[0],
		Workspace: "work",
		Head:      ops[0].Was,
		Paths:     paths,
	}))
}

func (l life) collect(s *Store) {
	must(l.t, s.Record(l.t.Context(), Discarded{Workspace: "other"}))
	_, err := s.Collect(l.t.Context(), Retention{Age: time.Nanosecond, AuditAge: time.Nanosecond})
	must(l.t, err)
}

// reached returns the stage that the audit trail tells of.
func (l life) reached(s *Store) (stage, error) {
	trail, err := s.AuditLog(l.t.Context())
	at := begun
	for _, entry := range trail {
		if entry.Type != typeApply && entry.Type != typeUndo {
			continue
		}
		at++
		if len(entry.Paths) != files {
			return at, fmt.Errorf("the trail has only: %s", entry.Summary)
		}
	}
	return at, err
}

// check wants files, workspace and undo data to agree on one stage, no earlier than the one acknowledged.
func (l life) check(disk *crashfs.FS, acknowledged stage) error {
	s := l.on(disk)
	at, err := l.reached(s)
	if err != nil {
		return err
	}
	if at < acknowledged {
		return fmt.Errorf("stage %d was acknowledged, and the trail ends at %d", acknowledged, at)
	}
	// A collection must never take what is still needed.
	if _, err := s.Collect(l.t.Context(), Retention{}); err != nil {
		return err
	}
	want := "old"
	if at == applied {
		want = "new"
	}
	for n := range files {
		if data, _ := fsx.ReadFile(disk, l.file(n)); string(data) != want {
			return fmt.Errorf("at stage %d, file %d holds %q", at, n, data)
		}
	}
	state := current(l.t, s)
	if exists := state.Head("work") != nil; at == applied && exists || at == undone && !exists {
		return fmt.Errorf("at stage %d, the workspace exists: %t", at, exists)
	}
	return l.checkUndoData(s, at)
}

func (l life) checkUndoData(s *Store, at stage) error {
	ops, err := s.Operations(l.t.Context())
	if err != nil || (len(ops) == 1) != (at == applied) {
		return fmt.Errorf("at stage %d, %d operations can be undone: %v", at, len(ops), err)
	}
	if at != applied {
		return nil
	}
	entries, err := s.UndoEntries(ops[0])
	if err != nil || len(entries) != files {
		return fmt.Errorf("the undo data has %d entries: %v", len(entries), err)
	}
	kept, err := fsx.ReadFile(s.fs, s.undoDir(ops[0].undo.Tx)+"/bases")
	if !bytes.Contains(kept, []byte("old")) {
		return fmt.Errorf("the undo data holds %q: %v", kept, err)
	}
	return nil
}

func TestEveryCrashLeavesOneStage(t *testing.T) {
	l := life{t, newStore(t)}
	must(t, os.MkdirAll(l.real.dir, 0o700))
	disk := crashfs.New()
	must(t, fsx.MkdirAll(disk, l.real.Project))
	for n := range files {
		must(t, fsx.WriteFile(disk, l.file(n), []byte("old"), false))
	}
	must(t, disk.SyncAll("/"))

	parts := []struct {
		run           func(*Store)
		before, after stage
	}{{l.apply, begun, applied}, {l.undo, applied, undone}, {l.collect, undone, undone}}
	points, seed := 0, uint64(0)
	for _, part := range parts {
		crashes := disk.Crashes(func() { part.run(l.on(disk)) })
		for i, crash := range crashes {
			acknowledged := part.before
			if i == len(crashes)-1 {
				acknowledged = part.after
			}
			points++
			seed += 2
			for _, cut := range []uint64{0, seed, seed + 1} {
				if err := l.check(crash.FS.PowerCut(cut), acknowledged); err != nil {
					t.Fatalf("a power cut with seed %d before %s: %v", cut, crash.Op, err)
				}
			}
			if err := l.check(crash.FS, acknowledged); err != nil {
				t.Fatalf("a kill before %s: %v", crash.Op, err)
			}
		}
	}
	t.Logf("%d crash points", points)
}
