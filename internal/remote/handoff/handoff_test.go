package handoff

import (
	"errors"
	"os"
	"testing"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Whole pushes and pulls are tested through package workspace, and by the scripts.

func holding(content string) overlay.Version { return overlay.WithData(0o644, []byte(content)) }

func edit(path, before, after string) overlay.Entry {
	return overlay.Entry{Path: path, Before: holding(before), After: holding(after)}
}

func TestDifferenceLeadsFromOneStateToTheNext(t *testing.T) {
	last := []overlay.Entry{edit("/p/again", "0", "1"), edit("/p/same", "0", "1"), edit("/p/synced", "0", "1")}
	next := []overlay.Entry{
		edit("/p/again", "0", "2"),
		edit("/p/new", "0", "1"),
		edit("/p/same", "0", "1"),
		edit("/p/synced", "the user's", "merged"),
	}
	own, drops := difference(last, next)
	if drops || len(own) != 3 || !own[0].Before.Same(holding("1")) {
		t.Fatalf("got %+v, and drops is %v", own, drops)
	}
	for i, got := range overlay.Compose(last, own) {
		if got.Path != next[i].Path || !got.Before.Same(next[i].Before) || !got.After.Same(next[i].After) {
			t.Errorf("%s has become %+v", next[i].Path, got)
		}
	}
	if _, drops := difference(last, next[1:]); !drops {
		t.Error("a discarded path went unnoticed")
	}
}

func TestAnotherUmaskIsNoConflict(t *testing.T) {
	cases := []struct{ real, before, after, wantBefore, wantAfter fsx.Mode }{
		{real: 0o664, before: 0o644, after: 0o644, wantBefore: 0o664, wantAfter: 0o664},
		{real: 0o664, before: 0o644, after: 0o755, wantBefore: 0o664, wantAfter: 0o775},
		// The owner's bits are somebody's choice.
		{real: 0o755, before: 0o644, after: 0o644, wantBefore: 0o644, wantAfter: 0o644},
	}
	for _, c := range cases {
		here := fitter{root: "/p", modes: map[string]fsx.Mode{"/p/f": fsx.Regular | c.real}}
		sent := overlay.Entry{Path: "/p/f"}
		sent.Before.Mode = fsx.Regular | c.before
		sent.After.Mode = fsx.Regular | c.after
		got := here.fit([]overlay.Entry{sent})[0]
		if got.Before.Mode.Perm() != c.wantBefore || got.After.Mode.Perm() != c.wantAfter {
			t.Errorf("%o: got %o to %o", c, got.Before.Mode, got.After.Mode)
		}
	}
}

func TestDirectoriesThatOnlyTheSenderHadAreAdded(t *testing.T) {
	root := t.TempDir()
	if err := os.Mkdir(root+"/a", 0o755); err != nil {
		t.Fatal(err)
	}
	here := fitter{root: root, modes: map[string]fsx.Mode{}}
	got := here.fit([]overlay.Entry{{Path: root + "/a/b/c/f", After: holding("new")}})
	if len(got) != 3 || got[0].Path != root+"/a/b" || got[1].Path != root+"/a/b/c" || !got[1].After.Mode.IsDir() {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAHostNamesARegistry(t *testing.T) {
	for _, place := range []string{"a.test/work", "localhost/work:1", "host:5000/team/work"} {
		if err := checkNamesRegistry(place); err != nil {
			t.Errorf("%s: %v", place, err)
		}
	}
	for _, place := range []string{"work", "work.bak", "work:1", "backups/work"} {
		if err := checkNamesRegistry(place); !errors.Is(err, fault.Usage) {
			t.Errorf("%s would go to a public registry: %v", place, err)
		}
	}
}
