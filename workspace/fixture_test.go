package workspace_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
)

var background = context.Background()

func TestMain(m *testing.M) {
	workspace.Init()
	if order := os.Getenv(dieAt); order != "" {
		applyAndDie(order)
		return
	}
	os.Exit(m.Run())
}

// failer is a test, a benchmark, or one case of a property test.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// fixture is a project in a home of its own.
type fixture struct {
	*workspace.Workspace
	t       failer
	dir     string
	env     []string
	notices notices
}

// notices collects what the user is told.
type notices struct {
	sync.Mutex
	messages []string
}

func (n *notices) add(message string) {
	n.Lock()
	defer n.Unlock()
	n.messages = append(n.messages, message)
}

func (n *notices) all() []string {
	n.Lock()
	defer n.Unlock()
	return slices.Clone(n.messages)
}

func newFixture(t testing.TB) *fixture { return fixtureIn(t, testenv.Dir(t, "")) }

func fixtureIn(t failer, home string) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: home + "/project", env: []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}}
	f.must(os.MkdirAll(f.dir, 0o755))
	f.must(os.WriteFile(home+"/.gitconfig", []byte(testenv.GitConfig), 0o644))
	project, err := workspace.Open(workspace.Options{Dir: f.dir, Project: ".", Env: f.env, Notify: f.notices.add})
	f.must(err)
	f.Workspace, err = project.Workspace("")
	f.must(err)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

// sh runs a script on the real files.
func (f *fixture) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = f.dir, f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (f *fixture) try(script string, box workspace.Sandbox) string {
	f.t.Helper()
	var out strings.Builder
	result, err := f.Run(
		background,
		workspace.Command{Argv: []string{"sh", "-c", script}, Stdout: &out, Stderr: &out, Sandbox: box},
	)
	if f.must(err); result.ExitCode != 0 {
		f.t.Fatalf("%s: exit %d %s\n%s", script, result.ExitCode, result.Problem, &out)
	}
	return out.String()
}

func (f *fixture) tree() string {
	f.t.Helper()
	tree, err := testenv.Tree(f.dir)
	f.must(err)
	return tree
}

func (f *fixture) wantTree(want, when string) {
	f.t.Helper()
	if got := f.tree(); got != want {
		f.t.Fatalf("%s, the tree is:\n%s\nwant:\n%s", when, got, want)
	}
}

func (f *fixture) apply() {
	f.t.Helper()
	outcome, err := f.Apply(background, workspace.ApplyOptions{Allow: []string{"setuid"}})
	if errors.Is(err, workspace.ErrConflict) {
		f.t.Fatalf("%v: %+v", err, outcome.Report().Changes)
	}
	f.must(err)
}

func (f *fixture) undo() (operation string) {
	f.t.Helper()
	done, err := f.Project().Undo(background, workspace.UndoOptions{})
	f.must(err)
	return done.Operation
}
