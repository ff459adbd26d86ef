// Package projecttest gives a test a project of its own, in a home of its own.
package projecttest

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/testing/testenv"
)

// Fixture is a test's project, and that project's default workspace.
type Fixture struct {
	project.Workspace
	t testing.TB

	mu      sync.Mutex
	notices []string
}

// New returns an empty project that has no state yet.
func New(t testing.TB) *Fixture {
	t.Helper()
	f := &Fixture{t: t}
	home := testenv.Dir(t, "")
	f.Must(os.Mkdir(home+"/project", 0o755))
	f.Must(os.WriteFile(home+"/.gitconfig", []byte(testenv.GitConfig), 0o644))
	p, err := project.Open(project.Options{
		Dir:         home + "/project",
		Project:     ".",
		Env:         []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")},
		NoCollector: true,
		Notify:      f.notify,
	})
	f.Must(err)
	f.Workspace = project.Workspace{Project: p, Name: "default"}
	return f
}

func (f *Fixture) notify(message string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notices = append(f.notices, message)
}

// Notices returns all the messages that the user was given, one on each line.
func (f *Fixture) Notices() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.notices, "\n")
}

// Named returns another workspace of the project.
func (f *Fixture) Named(name string) project.Workspace {
	return project.Workspace{Project: f.Project, Name: name}
}

// Must ends the test if there is an error.
func (f *Fixture) Must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Sh runs a shell script in the real project, and returns its output. It ends the test if the script fails.
func (f *Fixture) Sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.Project.Root
	cmd.Env = f.Project.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}
