//go:build linux

package session

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/project/projecttest"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

func TestMain(m *testing.M) {
	fsx.ServeUnlock()
	if dir := os.Getenv(victimVariable); dir != "" {
		runUntilKilled(dir)
	}
	os.Exit(m.Run())
}

func shell(script string) Command { return Command{Argv: []string{"sh", "-ec", script}} }

func changed(f *projecttest.Fixture, entries []overlay.Entry) (names []string) {
	for _, e := range entries {
		if !e.Unchanged() {
			names = append(names, f.Project.Abbreviate(e.Path))
		}
	}
	return names
}

// pause starts a script, and returns once it has run. The task ends when resume is called.
func pause(t *testing.T, f *projecttest.Fixture, script string) (resume func() *Result) {
	stdin, release := io.Pipe()
	output, stdout := io.Pipe()
	cmd := shell(script + "; echo; cat >/dev/null")
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	results := make(chan *Result, 1)
	go func() {
		result, err := Run(t.Context(), f.Workspace, cmd)
		stdout.CloseWithError(err)
		results <- result
	}()
	_, err := output.Read(make([]byte, 1))
	f.Must(err)
	return func() *Result {
		release.Close()
		return <-results
	}
}

func TestCommandsThatOverlapShareAStep(t *testing.T) {
	f := projecttest.New(t)
	resume := pause(t, f, "echo 1 > first")
	joined, err := Run(t.Context(), f.Workspace, shell("cp first second"))
	f.Must(err)
	if !joined.Shared || joined.ExitCode != 0 {
		t.Errorf("the second command ended with %+v", joined)
	}
	other := shell("true")
	other.Sandbox.Net = policy.NetNone
	if _, err := Run(t.Context(), f.Workspace, other); !errors.Is(err, fault.Running) {
		t.Errorf("with other settings, got %v", err)
	}
	last := resume()
	if got := changed(f, last.Sealed); last.Step != 1 || !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("step %d has %q", last.Step, got)
	}
}

func TestARunningWorkspaceCanBeReadButNotChanged(t *testing.T) {
	f := projecttest.New(t)
	resume := pause(t, f, "echo 1 > made")
	h, running, err := control.Current(t.Context(), f.Workspace)
	f.Must(err)
	entries, err := control.Entries(f.Workspace, h)
	if got := changed(f, entries); err != nil || !running || !slices.Equal(got, []string{"made"}) {
		t.Errorf("running is %t, with %q: %v", running, got, err)
	}
	nothing := func(*store.Head) error { return nil }
	if err := control.AtRest(t.Context(), f.Workspace, nothing); !errors.Is(err, fault.Running) {
		t.Errorf("got %v", err)
	}
	if tasks, err := control.Tasks(t.Context(), f.Project); err != nil || len(tasks) != 1 {
		t.Errorf("the tasks are %+v: %v", tasks, err)
	}
	killed, err := control.Kill(t.Context(), f.Workspace)
	f.Must(errors.Join(err, control.AtRest(t.Context(), f.Workspace, nothing)))
	if result := resume(); !killed || result.Stopped != "killed" || len(changed(f, result.Sealed)) != 1 {
		t.Errorf("killed is %t, and it ended with %+v", killed, result)
	}
}

// victimVariable has the test binary run a task in that project, and be killed during it.
const victimVariable = "WS_TEST_VICTIM"

type killer struct{}

func (killer) Write([]byte) (int, error) {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func runUntilKilled(dir string) {
	p, err := project.Open(project.Options{Dir: dir, Project: "."})
	if err == nil {
		cmd := shell("echo 1 > kept; echo; sleep 600")
		cmd.Stdout = killer{}
		_, err = Run(context.Background(), project.Workspace{Project: p, Name: "default"}, cmd)
	}
	log.Fatal("not killed: ", err)
}

func TestTheNextCommandSealsADeadRun(t *testing.T) {
	f := projecttest.New(t)
	victim := exec.Command("/proc/self/exe")
	victim.Env = append(f.Project.Env, victimVariable+"="+f.Project.Root)
	if out, err := victim.CombinedOutput(); err == nil || len(out) > 0 {
		t.Fatalf("%v: %s", err, out)
	}
	f.Must(control.WhenAtRest(t.Context(), f.Workspace, func(h *store.Head) error {
		steps, err := f.Project.Store.Steps(t.Context(), h)
		if len(steps) != 1 || steps[0].Command.Stopped != "interrupted" || steps[0].Changed != 1 {
			t.Errorf("the steps are %+v", steps)
		}
		return err
	}))
}

func TestTheFilesOfAnUnrecordedRunAreSetAside(t *testing.T) {
	f := projecttest.New(t)
	_, err := Run(t.Context(), f.Workspace, shell("true"))
	f.Must(errors.Join(err, f.Folder().BeginRun()))
	for _, upper := range f.Folder().Uppers() {
		f.Must(os.WriteFile(upper+"/stray", nil, 0o644))
	}
	result, err := Run(t.Context(), f.Workspace, shell("test ! -e stray"))
	f.Must(err)
	if result.ExitCode != 0 || len(result.Sealed) > 0 || !strings.Contains(f.Notices(), ".unrecorded") {
		t.Errorf("it ended with %+v, and the user was told %q", result, f.Notices())
	}
}

func TestAQuietCommandThatChangesNothingLeavesNoWorkspace(t *testing.T) {
	f := projecttest.New(t)
	cmd := shell("true")
	cmd.Quiet = true
	result, err := Run(t.Context(), f.Workspace, cmd)
	f.Must(err)
	if h, _, err := control.Current(t.Context(), f.Workspace); err != nil || h != nil || result.Step != 0 {
		t.Errorf("it left step %d and %+v: %v", result.Step, h, err)
	}
}

// stalled is a snapshotter that takes as long to make a view as the test likes.
type stalled struct {
	backend.Snapshotter
	meanwhile func(backend.Request)
}

func (s stalled) Prepare(r backend.Request) (backend.Prepared, error) {
	s.meanwhile(r)
	return s.Snapshotter.Prepare(r)
}

func TestNothingWaitsForARunThatIsStarting(t *testing.T) {
	f := projecttest.New(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel() // so that whatever would wait fails instead
	usual := control.Isolations[1].Snapshotter
	defer func() { control.Isolations[1].Snapshotter = usual }()
	stalls := 0
	control.Isolations[1].Snapshotter = stalled{usual, func(r backend.Request) {
		if r.Workspace != f.Workspace {
			return
		}
		stalls++
		_, runErr := Run(ended, f.Named("other"), shell("true"))
		_, _, readErr := control.Current(ended, f.Workspace)
		_, collectErr := f.Project.Store.Collect(ended, store.Retention{})
		f.Must(errors.Join(runErr, readErr, collectErr))
	}}
	for range 2 { // the first has no head yet, and the second has layers
		result, err := Run(t.Context(), f.Workspace, shell("echo 1 >> file"))
		f.Must(err)
		if got := changed(f, result.Sealed); len(got) != 1 {
			t.Errorf("the step has %q", got)
		}
	}
	if stalls != 2 {
		t.Errorf("it stalled %d times", stalls)
	}
}

func TestTheJournalGetsNoCredentialsAndNoHugeArguments(t *testing.T) {
	token := "ghp_" + "k3Jq8Zr1Vb6Nw0Xy5Tc9Lm2Hd7Pf4Gs8Ae1U"
	logged := loggable([]string{"curl", "-H", "token " + token, strings.Repeat("é", 1<<20), "after"})
	all := strings.Join(text.Convert[string](logged), " ")
	if strings.Contains(all, token) || len(all) > 9<<10 || !utf8.ValidString(all) || !strings.HasSuffix(all, "…") {
		t.Errorf("logged %d bytes: %.80q", len(all), all)
	}
	settings := policy.Settings{Net: "none", Env: []string{"KEY=" + token}, Memory: 1 << 30}
	if got := describePolicy(policy.Policy{Settings: settings}); !strings.HasPrefix(got, "net=none env=KEY memory=1") {
		t.Errorf("the policy is %q", got)
	}
}
