package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *Store {
	home := testenv.Dir(t, "")
	must(t, os.Mkdir(home+"/project", 0o755))
	return At(home+"/state", home+"/project", func(string) {})
}

func current(t testing.TB, s *Store) State {
	t.Helper()
	state, err := s.Current(t.Context())
	must(t, err)
	return state
}

// step records a step with a layer of its own, which has nothing in it.
func step(t *testing.T, s *Store, workspace string) overlay.Layer {
	t.Helper()
	layer := overlay.Layer{ID: overlay.NewID()}
	state := current(t, s)
	h := state.Head(workspace)
	e := Stepped{
		Workspace: workspace,
		Head:      h.With(append(h.Layers(), layer)),
		Command:   OwnCommand("test"),
		Layer:     layer,
	}
	must(t, s.Record(t.Context(), e), fsx.MkdirAll(s.fs, s.Layers.Path(layer.ID)))
	return layer
}

func TestReadingMakesNoState(t *testing.T) {
	s := newStore(t)
	state := current(t, s)
	_, err := s.AuditLog(t.Context())
	if err != nil || len(state.Names()) > 0 || fsx.Probe(s.State).Exists() {
		t.Errorf("found %q, with %v", state.Names(), err)
	}
}

func TestAHeadIsACopy(t *testing.T) {
	s := newStore(t)
	layer := step(t, s, "a")
	state := current(t, s)
	state.Head("a").Stack[0].ID = "edited"
	if got := state.Head("a").Stack[0]; got != layer {
		t.Errorf("the state now has %v", got)
	}
}

func TestStepsFollowARewind(t *testing.T) {
	s := newStore(t)
	first := step(t, s, "a")
	early := current(t, s)
	step(t, s, "a")
	step(t, s, "other")
	late := current(t, s)
	must(t, s.Record(t.Context(), Rewound{Workspace: "a", To: early.Head("a"), Was: late.Head("a")}))
	third := step(t, s, "a")

	state := current(t, s)
	steps, err := s.Steps(t.Context(), state.Head("a"))
	if err != nil || len(steps) != 2 || steps[0].Layer != first || steps[1].Layer != third {
		t.Errorf("got %+v: %v", steps, err)
	}
}

func TestReadersShareTheLock(t *testing.T) {
	s := newStore(t)
	step(t, s, "a")
	ended, cancel := context.WithCancel(t.Context())
	cancel() // so that whatever would wait fails instead
	must(t, s.Read(t.Context(), func(*Reader) error {
		if s.Record(ended, Killed{"a"}) == nil {
			t.Error("a writer got in beside a reader")
		}
		_, err := s.Current(ended)
		return err
	}))
}

func TestAWorkspaceLockIsForOneWorkspace(t *testing.T) {
	s := newStore(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	nothing := func() error { return nil }
	must(t, s.LockWorkspace(t.Context(), "a", func() error {
		if s.LockWorkspace(ended, "a", nothing) == nil {
			t.Error("two had the lock at once")
		}
		return errors.Join(s.LockWorkspace(ended, "b", nothing), s.Record(ended, Killed{"b"}))
	}))
}

func TestAFirstRunDoesNotReplaceAWorkspace(t *testing.T) {
	s := newStore(t)
	step(t, s, "a")
	err := s.Record(t.Context(), RunStarted{Workspace: "a", Head: &Head{Run: &Run{}}})
	if !errors.Is(err, fault.Conflict) {
		t.Errorf("got %v", err)
	}
}

func TestCollectKeepsWhatIsReferredTo(t *testing.T) {
	s := newStore(t)
	kept, undoable, purged := step(t, s, "kept"), step(t, s, "undoable"), step(t, s, "purged")
	state := current(t, s)
	must(t, s.Record(t.Context(), Discarded{Workspace: "undoable", Was: state.Head("undoable")}))
	must(t, s.Record(t.Context(), Discarded{Workspace: "purged"}))
	_, err := s.Collect(t.Context(), Retention{Age: time.Nanosecond})
	must(t, err)
	for layer, want := range map[overlay.Layer]bool{kept: true, undoable: true, purged: false} {
		if got := fsx.Probe(s.Layers.Path(layer.ID)).Exists(); got != want {
			t.Errorf("layer %s exists: %t", layer.ID, got)
		}
	}
}

func TestTheLatestRulingDecides(t *testing.T) {
	s := newStore(t)
	step(t, s, "a")
	rule := func(r Request) {
		before := s.RulingsStamp()
		must(t, s.Update(t.Context(), func(l *Ledger) error { return l.Rule("a", r) }))
		if s.RulingsStamp() == before {
			t.Error("the stamp is as it was")
		}
	}
	must(t, s.Record(t.Context(), Decided{"a", Request{Host: "example.com:443", Verdict: HostRefused}}))
	rule(Request{Host: "example.com", Verdict: HostGranted, Until: time.Now().Add(time.Hour)})
	rule(Request{Host: "example.com", Verdict: HostDenied})
	state := current(t, s)
	if got := state.Requests("a"); len(got) != 1 || got[0].Verdict != HostDenied {
		t.Errorf("got %+v", got)
	}
}

func TestATornTailNeedsNoRepairAndKeepsItsFiles(t *testing.T) {
	s := newStore(t)
	var told string
	s.notify = func(message string) { told = message }
	first := step(t, s, "a")
	step(t, s, "a")
	last := step(t, s, "a")
	segment := s.JournalDir() + "/00000001.log"
	data, err := os.ReadFile(segment)
	must(t, err)
	clear(slices.Collect(bytes.Lines(data))[1][20:100])
	must(t, os.WriteFile(segment, data, 0o600))
	s.cached.Store(nil) // no process outlives a power cut

	state := current(t, s)
	if got := state.Head("a").Stack; !slices.Equal(got, overlay.Stack{first}) {
		t.Errorf("the stack is %v", got)
	}
	_, err = s.Collect(t.Context(), Retention{})
	must(t, err)
	saved, _ := filepath.Glob(segment + ".torn-*.files/*")
	if len(saved) != 2 || !strings.Contains(told, ".files") || fsx.Probe(s.Layers.Path(last.ID)).Exists() {
		t.Errorf("saved %q, and said %q", saved, told)
	}
	_, err = s.AuditVerify(t.Context(), journal.End{})
	must(t, err)
}

func TestOthersGoOnWhileATransactionStages(t *testing.T) {
	s := newStore(t)
	step(t, s, "a")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	plan := rollback.Plan{Dir: s.NewTransaction(), Ops: []rollback.Op{{Path: s.Project + "/f", New: content("new")}}}
	plan.Progress = func(done, _ int) {
		if done == 1 { // the file is staged
			must(t, s.Record(ended, Refused{Workspace: "b", Why: "meanwhile"}))
		}
	}
	state := current(t, s)
	must(t, s.Transact(t.Context(), plan, nil, Applied{Workspace: "a", Was: state.Head("a")}))
	data, _ := os.ReadFile(s.Project + "/f")
	log, err := s.AuditLog(t.Context())
	if string(data) != "new" || err != nil || len(log) != 3 || log[1].Type != typeRefuse || log[2].Type != typeApply {
		t.Errorf("the file holds %q, and the trail %+v: %v", data, log, err)
	}
}

func content(data string) rollback.Content {
	v := overlay.WithData(fsx.Regular|0o644, []byte(data))
	return rollback.Content{Mode: v.Mode, Size: v.Size, Hash: v.Hash, Source: v.Source}
}
