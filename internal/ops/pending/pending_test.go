package pending

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/project/projecttest"
	"github.com/ws/ws/overlay"
	"golang.org/x/sync/errgroup"
)

func TestMain(m *testing.M) {
	fsx.ServeUnlock()
	os.Exit(m.Run())
}

type fixture struct {
	*projecttest.Fixture
	t *testing.T
}

func newFixture(t *testing.T) fixture { return fixture{projecttest.New(t), t} }

func (f fixture) try(w project.Workspace, script string) {
	f.t.Helper()
	command := session.Command{Argv: []string{"sh", "-ec", script}, Stderr: os.Stderr}
	result, err := session.Run(f.t.Context(), w, command)
	if err != nil || result.ExitCode != 0 {
		f.t.Fatalf("%s ended with %+v: %v", script, result, err)
	}
}

func (f fixture) apply(w project.Workspace, o ApplyOptions, checked Checked) (*Outcome, error) {
	config, err := f.Project.Config()
	f.Must(err)
	return Apply(f.t.Context(), w, config, o, checked)
}

// entries makes sorted entries from words such as "+new", "-deleted", "~edited" and "=same".
// A directory ends in a slash.
func (f fixture) entries(words string) (entries []overlay.Entry) {
	for word := range strings.FieldsSeq(words) {
		before := overlay.WithData(fsx.Regular|0o644, []byte("before"))
		after := overlay.WithData(fsx.Regular|0o644, []byte("after"))
		name, isDir := strings.CutSuffix(word[1:], "/")
		if isDir {
			before = overlay.Version{Mode: fsx.Dir | 0o755}
			after = before
		}
		switch word[0] {
		case '+':
			before = overlay.Version{}
		case '-':
			after = overlay.Version{}
		case '=':
			after = before
		}
		entries = append(entries, overlay.Entry{Path: f.Project.Root + "/" + name, Before: before, After: after})
	}
	overlay.Sort(entries)
	return entries
}

func (f fixture) names(entries []overlay.Entry) string {
	var names []string
	for _, e := range entries {
		names = append(names, f.Project.Abbreviate(e.Path))
	}
	return strings.Join(names, " ")
}

func TestSelecting(t *testing.T) {
	f := newFixture(t)
	entries := f.entries("+new/ +new/a.go +new/b.txt =old/ ~old/c.go =old/same ~top*")
	for typed, want := range map[string]string{
		"new":       "new new/a.go new/b.txt",
		"new/b.txt": "new new/b.txt",
		"*.go":      "new new/a.go old old/c.go",
		"top*":      "top*",
	} {
		s := selectPaths(f.Workspace, []string{typed}, entries)
		if got := f.names(s.chosen()); got != want || s.check() != nil {
			t.Errorf("%s selects %q: %v", typed, got, s.check())
		}
	}
	for _, typed := range []string{"old/same", "missing", "ne", "*.c"} {
		if err := selectPaths(f.Workspace, []string{typed}, entries).check(); !errors.Is(err, fault.Usage) {
			t.Errorf("%s gave %v", typed, err)
		}
	}
}

func TestLeavingOutTakesWhatMakesNoSenseAlone(t *testing.T) {
	f := newFixture(t)
	entries := f.entries("-gone/ -gone/a -gone/b +new/ +new/only +two/ +two/a +two/b")
	for typed, want := range map[string]string{
		"gone/a":   "gone/b new new/only two two/a two/b",
		"new/only": "gone gone/a gone/b two two/a two/b",
		"two/a":    "gone gone/a gone/b new new/only two two/b",
	} {
		s := selectPaths(f.Workspace, []string{typed}, entries)
		f.Must(s.widen())
		if got := f.names(s.others()); got != want {
			t.Errorf("without %s, there is %q", typed, got)
		}
	}
}

func TestCounting(t *testing.T) {
	f := newFixture(t)
	for words, want := range map[string]int{"=a =d/": 0, "+d/ +d/a +d/b": 2, "+d/ ~e": 2, "+d/ =d/same": 1} {
		if got := count(f.entries(words)); got != want {
			t.Errorf("%s counts as %d", words, got)
		}
	}
}

func TestChecksMustHaveSeenThePresentPlan(t *testing.T) {
	f := newFixture(t)
	f.Sh(`seq 9 > file; printf '[[check]]\nname = "c"\nrun = "true"\n' > .ws.toml`)
	f.try(f.Workspace, "echo task >> file")
	outcome, err := f.apply(f.Workspace, ApplyOptions{}, Checked{})
	if err != ErrUnchecked {
		t.Fatalf("at first, got %v", err)
	}
	f.Sh("sed -i 1d file")
	outcome, err = f.apply(f.Workspace, ApplyOptions{}, Checked{Digest: outcome.Digest()})
	if err != ErrUnchecked {
		t.Fatalf("after an edit, got %v", err)
	}
	failed := Checked{outcome.Digest(), []CheckResult{{Name: "c"}}}
	if _, err := f.apply(f.Workspace, ApplyOptions{}, failed); !errors.Is(err, fault.Blocked) {
		t.Fatalf("with a failed check, got %v", err)
	}
	_, err = f.apply(f.Workspace, ApplyOptions{}, Checked{Digest: outcome.Digest()})
	f.Must(err)
	f.Sh("grep -q task file")
}

func TestUndosAtOnceEachTakeOneApply(t *testing.T) {
	f := newFixture(t)
	const applies = 4
	for n := range applies {
		w := f.Named(strconv.Itoa(n))
		f.try(w, "echo task > "+w.Name)
		_, err := f.apply(w, ApplyOptions{}, Checked{})
		f.Must(err)
	}
	var group errgroup.Group
	for range applies {
		group.Go(func() error {
			_, err := Undo(t.Context(), f.Project, UndoOptions{})
			return err
		})
	}
	f.Must(group.Wait())
	list, err := List(t.Context(), f.Project)
	if left := f.Sh("ls"); err != nil || left != "" || len(list) != applies {
		t.Errorf("the project holds %q, and the workspaces are %+v: %v", left, list, err)
	}
}

func TestACollectionNeverTakesALayerThatIsBeingBuilt(t *testing.T) {
	f := newFixture(t)
	const files = 20
	f.try(f.Workspace, "for n in $(seq "+strconv.Itoa(files)+"); do echo $n > $n; done")
	ctx, stop := context.WithCancel(t.Context())
	var collector sync.WaitGroup
	collector.Go(func() {
		for ctx.Err() == nil {
			_, _ = Collect(ctx, f.Project, 0) // it ends by being cancelled
		}
	})
	defer collector.Wait()
	defer stop()
	for n := range files {
		_, err := f.apply(f.Workspace, ApplyOptions{Paths: []string{strconv.Itoa(n + 1)}}, Checked{})
		f.Must(err)
	}
	f.Sh("test $(cat * | wc -l) = " + strconv.Itoa(files))
}
