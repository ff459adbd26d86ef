package project

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/internal/testing/testenv"
)

func open(t *testing.T, o Options) *Project {
	t.Helper()
	p, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// newHome returns a directory with the given ones in it, and an environment that has it as home.
func newHome(t *testing.T, dirs ...string) (home string, env []string) {
	home = testenv.Dir(t, "")
	for _, dir := range dirs {
		if err := os.MkdirAll(home+"/"+dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return home, []string{"HOME=" + home}
}

func TestTheProjectIsTheNearestMarkedDirectoryBelowHome(t *testing.T) {
	home, env := newHome(t, ".git", "repo/.git", "repo/a/b", "plain/a")
	for from, want := range map[string]string{"repo/a/b": "repo", "repo": "repo", "plain/a": "plain/a"} {
		if got := open(t, Options{Dir: home + "/" + from, Env: env}).Root; got != home+"/"+want {
			t.Errorf("from %s, found %s", from, got)
		}
	}
}

func TestAnOpenWorkspaceMarksAProject(t *testing.T) {
	home, env := newHome(t, "plain/a")
	above := open(t, Options{Dir: home + "/plain", Env: env})
	for head, want := range map[*store.Head]string{{}: "plain", nil: "plain/a"} {
		if err := above.Store.Record(t.Context(), store.Set{Workspace: "w", Head: head}); err != nil {
			t.Fatal(err)
		}
		if got := open(t, Options{Dir: home + "/plain/a", Env: env}).Root; got != home+"/"+want {
			t.Errorf("with the head %v, found %s", head, got)
		}
	}
}

func TestWhereTheStateIs(t *testing.T) {
	home, env := newHome(t)
	for want, more := range map[string][]string{
		"/.local/state/ws": {"XDG_STATE_HOME=relative"},
		"/xdg/ws":          {"XDG_STATE_HOME=" + home + "/xdg"},
		"/own":             {"XDG_STATE_HOME=" + home + "/xdg", "WS_HOME=" + home + "/own"},
	} {
		if got := open(t, Options{Dir: home, Env: slices.Concat(env, more)}).Store.State; got != home+want {
			t.Errorf("with %q, it is %s", more, got)
		}
	}
	if _, err := Open(Options{Dir: home, Env: []string{}}); !errors.Is(err, fault.Usage) {
		t.Errorf("without a home, got %v", err)
	}
}

func TestLocateFollowsLinksOnlyOutsideTheProject(t *testing.T) {
	home, env := newHome(t, "project/dir")
	if err := errors.Join(os.Symlink("project", home+"/alias"), os.Symlink("dir", home+"/project/link")); err != nil {
		t.Fatal(err)
	}
	p := open(t, Options{Dir: home + "/project", Env: env})
	cases := map[string]string{"link/f": "/link/f", "../alias": "", "../alias/f": "/f", "dir/../g": "/g"}
	for typed, want := range cases {
		if got := p.Locate(typed); got != p.Root+want {
			t.Errorf("%s is at %s", typed, got)
		}
	}
}

func TestWorkspaceNames(t *testing.T) {
	home, env := newHome(t)
	p := open(t, Options{Dir: home, Env: append(env, "WS_WORKSPACE=mine")})
	for _, name := range []string{".check-0", "a/b", "-w", "é", strings.Repeat("a", 65)} {
		if _, err := p.Workspace(name); !errors.Is(err, fault.Usage) {
			t.Errorf("%q gave %v", name, err)
		}
	}
	usual, _ := p.Workspace("")
	other, _ := p.Workspace("default")
	if usual.Name != "mine" || usual.Flag() != "" || other.Flag() != " -w default" {
		t.Errorf("got %q, and the flags %q and %q", usual.Name, usual.Flag(), other.Flag())
	}
}

func TestTrustLastsUntilTheFileChanges(t *testing.T) {
	home, env := newHome(t, "project")
	p := open(t, Options{Dir: home + "/project", Env: env})
	trusted := func(content string) bool {
		err := os.WriteFile(p.ConfigFile(), []byte(content), 0o644)
		config, readErr := p.Config()
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		return config.Trusted
	}
	if trusted("# a") || p.Trust(t.Context(), true) != nil || !trusted("# a") || trusted("# b") {
		t.Error("trust did not follow the file's content")
	}
}

func TestWorkGoesOnWithoutAListenerThatIsStuck(t *testing.T) {
	home, env := newHome(t)
	release := make(chan struct{})
	defer close(release)
	var calls atomic.Int32
	report := open(t, Options{Dir: home, Env: env, Progress: func(string, int, int) {
		calls.Add(1)
		<-release
	}}).Progress("testing")
	for done := range 1000 {
		report(done, 1000)
	}
	if calls.Load() > 1 {
		t.Errorf("it was called %d times at once", calls.Load())
	}
}
