package cluster

import (
	"archive/tar"
	"slices"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/overlay"
)

// Whole Jobs are tested by the scripts, against a real API server.

func file(path, content string) overlay.Entry {
	return overlay.Entry{Path: path, After: overlay.WithData(0o644, []byte(content))}
}

func dir(path string) overlay.Entry {
	return overlay.Entry{Path: path, After: overlay.Version{Mode: fsx.Dir | 0o755}}
}

func remembered(view ...overlay.Entry) sentSnapshot {
	m := sentSnapshot{Fingerprints: map[string]string{}}
	for _, e := range view {
		m.Fingerprints[text.Path(e.Path)] = fingerprint(e.After)
		m.Paths = append(m.Paths, text.Raw(e.Path))
	}
	return m
}

func TestChangesSinceASnapshot(t *testing.T) {
	last := remembered(dir("/p"), dir("/p/d"), file("/p/d/f", "1"), file("/p/edited", "1"), file("/p/same", "1"))
	view := []overlay.Entry{dir("/p"), file("/p/edited", "2"), file("/p/new", "1"), file("/p/same", "1")}
	s := &submission{withheld: func(string, bool) bool { return false }}
	changes, fits := s.changesSince(last, view, 100)
	var paths []string
	for _, e := range changes {
		paths = append(paths, e.Path)
	}
	if !fits || !slices.Equal(paths, []string{"/p", "/p/d", "/p/edited", "/p/new"}) || changes[1].After.Mode.Exists() {
		t.Errorf("got %q, and fits is %v", paths, fits)
	}
	if _, fits := s.changesSince(last, view, 3); fits {
		t.Error("it builds on a snapshot of which most has changed")
	}
	s.withheld = func(path string, _ bool) bool { return path == "/p/d/f" }
	if _, fits := s.changesSince(last, view, 100); fits {
		t.Error("it builds on a snapshot that holds a hidden file")
	}
}

func TestTheSameEntriesGiveTheSameLayer(t *testing.T) {
	maker := layerMaker{dir: t.TempDir()}
	withLock := func(content string) layer {
		made, err := maker.make(func(archive *tar.Writer) error { return putData(archive, "/f", []byte(content)) })
		if err != nil {
			t.Fatal(err)
		}
		return made
	}
	first := withLock("1")
	if withLock("1").Packed != first.Packed || withLock("2").Packed == first.Packed {
		t.Error("a registry would be sent what it has, or not sent what it lacks")
	}
}

func TestWhenAPodIsGivenUpOn(t *testing.T) {
	lately := time.Now()
	longAgo := lately.Add(-2 * time.Hour)
	cases := []struct {
		name                       string
		stage                      kube.Stage
		made, lastBusy, stuckSince time.Time
		want                       bool
	}{
		{name: "new, with no node", stage: kube.Unplaced, made: lately, lastBusy: longAgo},
		{name: "waiting its turn", stage: kube.Unplaced, made: longAgo, lastBusy: lately},
		{name: "with no node while none runs", stage: kube.Unplaced, made: longAgo, lastBusy: longAgo, want: true},
		{name: "stuck for the first time", stage: kube.Stuck, made: longAgo, lastBusy: longAgo},
		{name: "stuck for long", stage: kube.Stuck, made: longAgo, lastBusy: lately, stuckSince: longAgo, want: true},
		{name: "running at last", stage: kube.Running, made: longAgo, lastBusy: longAgo, stuckSince: longAgo},
	}
	for _, c := range cases {
		r := &Record{Patience: time.Hour, lastBusy: c.lastBusy}
		got := r.hasWaitedTooLong(&attempt{stuckSince: c.stuckSince}, kube.Progress{Stage: c.stage, Since: c.made})
		if got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestTheValuesOfSecretsLeaveNoPod(t *testing.T) {
	t.Setenv("PASSWORD", "plain words\n")
	o := orders{Secrets: []string{"PASSWORD=db/password", "UNSET_IN_THIS_TEST=db/other"}}
	if got := o.masked("it is plain words."); got != "it is [masked PASSWORD]." {
		t.Errorf("got %q", got)
	}
}
