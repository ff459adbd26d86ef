package workspace_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/containerd/continuity/fs/fstest"
	"github.com/ws/ws/workspace"
	"golang.org/x/sync/errgroup"
)

func TestParallelAttemptsAreIsolatedAndMerge(t *testing.T) {
	const attempts = 64
	f := newFixture(t)
	f.sh("seq 700 > f")
	f.try("echo shared > shared", workspace.Sandbox{})
	var group errgroup.Group
	forks := make([]*workspace.Workspace, attempts)
	for i := range forks {
		group.Go(func() (err error) {
			forks[i], err = f.Fork(background, fmt.Sprint("attempt-", i))
			if err != nil {
				return err
			}
			var out strings.Builder
			script := fmt.Sprintf("sed -i %ds/$/-x/ f; grep -c x f; cat shared", 10*(i+1))
			_, err = forks[i].Run(background, workspace.Command{Argv: []string{"sh", "-c", script}, Stdout: &out})
			if err == nil && out.String() != "1\nshared\n" {
				err = fmt.Errorf("attempt %d saw %q", i, &out)
			}
			return err
		})
	}
	f.must(group.Wait())
	for _, fork := range forks {
		group.Go(func() error {
			_, err := fork.Apply(background, workspace.ApplyOptions{})
			return err
		})
	}
	f.must(group.Wait())
	if got := f.sh("grep -c x f"); got != fmt.Sprintln(attempts) {
		t.Errorf("%s edits were merged, want %d", got, attempts)
	}
}

func TestCancellingKeepsTheChanges(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(background)
	result, err := f.Run(
		ctx,
		workspace.Command{Argv: []string{"sh", "-c", "echo x > x; echo; sleep 600"}, Stdout: writerFunc(func() {
			if _, err := f.Apply(background, workspace.ApplyOptions{}); !errors.Is(err, workspace.ErrRunning) {
				t.Errorf("applying during a run: %v", err)
			}
			cancel()
		})},
	)
	if f.must(err); result.Stopped != "cancelled" || len(result.Changes.Listed()) != 1 {
		t.Errorf("stopped by %q with %d changes", result.Stopped, len(result.Changes.Listed()))
	}
}

type writerFunc func()

func (call writerFunc) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

func TestAttributesSurviveApplyAndUndo(t *testing.T) {
	f, twin := newFixture(t), newFixture(t)
	start := fstest.Apply(
		fstest.CreateDir("d", 0o750),
		fstest.CreateFile("d/f", []byte("x\n"), 0o640),
		fstest.SetXAttr("d/f", "user.tag", "1"),
	)
	f.must(errors.Join(start.Apply(f.dir), start.Apply(twin.dir)))
	const script = "echo y >> d/f; mv d e"
	f.try(script, workspace.Sandbox{})
	f.apply()
	f.undo()
	f.must(fstest.CheckDirectoryEqual(f.dir, twin.dir))
	twin.sh(script)
	f.apply()
	f.must(fstest.CheckDirectoryEqual(f.dir, twin.dir))
}

func TestPathsLongerThanPathMax(t *testing.T) {
	f := newFixture(t)
	before := f.tree()
	f.try(`d=$(printf %0200d 0); for n in $(seq 30); do mkdir $d; cd -P $d; done; echo deep > f`, workspace.Sandbox{})
	f.apply()
	if !strings.Contains(f.tree(), `0/f" 100`) {
		t.Errorf("the deep file is missing")
	}
	f.undo()
	f.wantTree(before, "after undo")
}

func TestHistoryOutlivesJournalSegments(t *testing.T) {
	f := newFixture(t)
	const steps = 150
	for n := 1; n <= steps; n++ {
		f.try(fmt.Sprintf("echo %d > f # %s", n, strings.Repeat("padding ", 100)), workspace.Sandbox{})
	}
	_, err := f.Project().GC(background)
	f.must(err)
	report, err := f.Project().AuditVerify(background, "")
	if f.must(err); len(report.Files) < 2 {
		t.Fatalf("the journal is still one segment")
	}
	f.must(f.Rewind(background, 2))
	if got := f.try("cat f", workspace.Sandbox{}); got != "2\n" {
		t.Errorf("after rewinding to step 2, f holds %q", got)
	}
}

func TestAStaleDigestComesWithAnOutcome(t *testing.T) {
	f := newFixture(t)
	f.try("echo task > f", workspace.Sandbox{})
	status, err := f.Review(background, workspace.ReviewOptions{})
	f.must(err)
	f.sh("echo mine > f")
	outcome, err := f.Apply(background, workspace.ApplyOptions{Expect: status.Digest()})
	if !errors.Is(err, workspace.ErrConflict) || outcome == nil || len(outcome.Conflicts()) != 1 {
		t.Errorf("got %v, %v", outcome, err)
	}
}

func TestGitRunsInTheGivenEnvironment(t *testing.T) {
	f := newFixture(t)
	f.sh(
		"git init -q; git config --global core.hooksPath from-home; git config --global core.excludesFile ~/ignore; " +
			"echo '*.o' > ~/ignore",
	)
	f.try("mkdir from-home; touch from-home/pre-commit x.o", workspace.Sandbox{})
	status, err := f.Review(background, workspace.ReviewOptions{})
	f.must(err)
	if len(status.Findings) != 1 || status.Findings[0].Rule != "git-exec" || len(status.IgnoredGroups()) != 1 {
		t.Errorf("got %+v", status.Report())
	}
}

func TestLostOutputIsAnError(t *testing.T) {
	f := newFixture(t)
	reader, writer := io.Pipe()
	reader.Close()
	result, err := f.Run(background, workspace.Command{Argv: []string{"echo"}, Stdout: writer})
	if !errors.Is(err, io.ErrClosedPipe) || result == nil || result.Step != 1 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestTheCollectorCanBeTurnedOff(t *testing.T) {
	f := newFixture(t)
	f.try("true", workspace.Sandbox{})
	f.sh("touch -d 2001-01-01 ~/.local/state/ws/collected") // one is due
	project, err := workspace.Open(workspace.Options{Dir: f.dir, Project: ".", Env: f.env, NoCollector: true})
	f.must(err)
	f.Workspace, err = project.Workspace("")
	f.must(err)
	f.try("touch f", workspace.Sandbox{})
	f.apply()
	if year := f.sh("date -r ~/.local/state/ws/collected +%Y"); year != "2001\n" {
		t.Errorf("a collection was started in %s", year)
	}
}

func BenchmarkList(b *testing.B) {
	f := newFixture(b)
	f.try("touch f", workspace.Sandbox{})
	for n := range 300 {
		_, err := f.Fork(background, fmt.Sprint("fork-", n))
		f.must(err)
	}
	for b.Loop() {
		_, err := f.Project().List(background)
		f.must(err)
	}
}

func BenchmarkRun(b *testing.B) {
	f := newFixture(b)
	for b.Loop() {
		f.try("true", workspace.Sandbox{})
	}
}

func TestCallbacksCanUseTheAPI(t *testing.T) {
	f := newFixture(t)
	f.sh("seq 50 | split -l1")
	var listening sync.WaitGroup
	var mu sync.Mutex
	heard := map[string]bool{}
	project, err := workspace.Open(workspace.Options{Dir: f.dir, Env: f.env, Progress: func(what string, _, _ int) {
		listening.Add(1)
		defer listening.Done()
		_, err := f.Log(background)
		mu.Lock()
		defer mu.Unlock()
		heard[what] = err == nil
	}})
	f.must(err)
	w, err := project.Workspace("")
	f.must(err)
	edit := []string{"sh", "-c", "sed -i s/^/task/ x*"}
	_, err = w.Run(background, workspace.Command{Argv: edit, Sandbox: workspace.Sandbox{Backend: "copy"}})
	f.must(err)
	_, err = w.Apply(background, workspace.ApplyOptions{})
	f.must(err)
	listening.Wait()
	for _, what := range []string{"copying the project", "sealing the step", "applying"} {
		if !heard[what] {
			t.Errorf("no call succeeded while %s: %v", what, heard)
		}
	}
}
