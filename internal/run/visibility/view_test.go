package visibility

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project/projecttest"
)

func resolve(f *projecttest.Fixture, flags policy.Settings) View {
	config, err := f.Project.Config()
	f.Must(err)
	resolved, err := config.Resolve(policy.Request{Flags: flags, Dir: f.Project.Root})
	f.Must(err)
	return Of(f.Project, resolved, nil)
}

func TestWhatEachProfileHides(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("mkdir ~/.ssh; touch ~/.ssh/id ~/notes .env .env.example; git init -q; git add .env.example")
	all := []string{"~/.ssh/id", "~/notes", ".env", ".env.example"}
	for profile, want := range map[string][]string{
		policy.Trusted:   nil,
		policy.Standard:  {"~/.ssh/id"},
		policy.Agent:     {"~/.ssh/id", "~/notes", ".env"},
		policy.Untrusted: {"~/.ssh/id", "~/notes", ".env"},
	} {
		concealed := resolve(f, policy.Settings{Profile: profile}).Concealed()
		for _, name := range all {
			path := f.Project.Absolute(strings.Replace(name, "~", f.Project.Home, 1))
			if got := concealed(path); got != slices.Contains(want, name) {
				t.Errorf("under %s, %s is concealed: %t", profile, name, got)
			}
		}
	}
}

func TestShowMakesAHoleButNeverOverTheState(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("mkdir ~/.ssh; touch ~/.ssh/id ~/.ssh/known_hosts")
	home, state := f.Project.Home, f.Project.Store.State
	hidden := resolve(f, policy.Settings{Show: []string{home + "/.ssh/known_hosts", state}}).Hidden(nil, nil)
	if want := []string{home + "/.ssh/id", state}; !slices.Equal(hidden, want) {
		t.Errorf("hidden are %q", hidden)
	}
}

func TestSharingThatWouldBeNoSandboxIsRefused(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("mkdir -p ~/.local/state/ws/projects out; ln -s project ~/alias")
	home := f.Project.Home
	refused := []string{"/", "/proc/self", ".", home + "/alias", home + "/.local/state/ws/projects", "missing"}
	for _, path := range refused {
		if _, err := resolve(f, policy.Settings{Share: []string{path}}).Shared(); !errors.Is(err, fault.Usage) {
			t.Errorf("sharing %s gave %v", path, err)
		}
	}
	shared, err := resolve(f, policy.Settings{Share: []string{"out", home + "/alias/out"}}).Shared()
	if err != nil || !slices.Equal(shared, []string{f.Project.Root + "/out"}) {
		t.Errorf("shared are %q: %v", shared, err)
	}
}

func TestALinkedWorktreeOwnsItsRepository(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("git init -q ../main; cd ../main; git commit -q --allow-empty -m first; git worktree add -q ../project")
	want := []string{f.Project.Root, f.Project.Home + "/main/.git"}
	if got := resolve(f, policy.Settings{}).Own; !slices.Equal(got, want) {
		t.Errorf("its own are %q", got)
	}
}
