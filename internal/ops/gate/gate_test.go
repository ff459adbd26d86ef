package gate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project/projecttest"
)

func TestMain(m *testing.M) {
	fsx.ServeUnlock()
	os.Exit(m.Run())
}

func TestBatches(t *testing.T) {
	many := slices.Repeat([]string{strings.Repeat("n", 1000)}, 250)
	for name, c := range map[string]struct {
		check policy.Check
		files []string
		want  []int // the size of each call
	}{
		"no file matches":             {policy.Check{Run: `lint "$@"`, Files: []string{"*.go"}}, nil, nil},
		"a check for everything":      {policy.Check{Run: "make test"}, nil, []int{0}},
		"a few":                       {policy.Check{Run: `lint "$@"`}, []string{"a", "b"}, []int{2}},
		"too many for one call":       {policy.Check{Run: `lint "$@"`}, many, []int{97, 97, 56}},
		"too many, and they are idle": {policy.Check{Run: "make test"}, many, []int{0}},
	} {
		var got []int
		for _, call := range batches(c.check, c.files) {
			got = append(got, len(call))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the calls have %v files", name, got)
		}
	}
}

// withCheck returns a repository whose one check runs a script, and whose index differs from its working file.
func withCheck(t *testing.T, script, more string) *projecttest.Fixture {
	f := projecttest.New(t)
	config := fmt.Appendf(nil, "[[check]]\nname = 'c'\nrun = %q\n%s", script, more)
	f.Must(os.WriteFile(f.Project.ConfigFile(), config, 0o644))
	f.Sh("git init -q; seq 9 > file; git add .; git commit -qm first")
	f.Sh("sed -i 1s/$/-staged/ file; git add file; echo unstaged >> file")
	return f
}

func TestAProjectsChecksAreOfflineUntilTrusted(t *testing.T) {
	f := withCheck(t, "true", "")
	for _, want := range []string{policy.NetNone, ""} {
		config, err := f.Project.Config()
		f.Must(err)
		if got := newSuite(config, "commit").confinement.of(policy.Check{}).Net; got != want {
			t.Errorf("with trust %t, the network is %q", config.Trusted, got)
		}
		f.Must(f.Project.Trust(t.Context(), true))
	}
}

func TestChecksSeeWhatIsStagedAndLeaveNothing(t *testing.T) {
	f := withCheck(t, "touch litter; grep -q 1-staged file && ! grep -q unstaged file", "")
	verdict, err := Commit(t.Context(), f.Project, Options{})
	if err != nil || len(verdict.Checks) != 1 || verdict.Checks[0].Skipped {
		t.Fatalf("got %+v: %v", verdict, err)
	}
	f.Sh("test ! -e litter; ! find " + f.Project.Store.Layers.Dir + " -name litter -o -name file | grep .")
}

func TestAFixGoesIntoTheIndexAndTheWorkingFile(t *testing.T) {
	f := withCheck(t, `sed -i s/1-staged/fixed/ "$@"`, "fix = true")
	verdict, err := Commit(t.Context(), f.Project, Options{})
	f.Must(err)
	got := f.Sh("git show :file | sed -n '1p;$p'; sed -n '1p;$p' file")
	if got != "fixed\n9\nfixed\nunstaged\n" || !slices.Equal(verdict.Fixed, []string{"file"}) {
		t.Errorf("it fixed %q, and left %q", verdict.Fixed, got)
	}
}

func TestAFailedCheckStopsAnApply(t *testing.T) {
	f := withCheck(t, "test ! -e bad", "")
	_, err := session.Run(t.Context(), f.Workspace, session.Command{Argv: []string{"touch", "bad", "good"}})
	f.Must(err)
	if _, err := Apply(t.Context(), f.Workspace, pending.ApplyOptions{}, nil); !errors.Is(err, fault.Blocked) {
		t.Errorf("got %v", err)
	}
	_, err = Apply(t.Context(), f.Workspace, pending.ApplyOptions{Paths: []string{"good"}}, nil)
	f.Must(err)
	f.Sh("test -e good; test ! -e bad")
}

func TestUninstallingLeavesAHookAsItWas(t *testing.T) {
	for _, script := range []string{"#!/bin/sh\necho mine\n", "#!/usr/bin/env python3\nprint()\n"} {
		f := withCheck(t, "true", "")
		path := f.Project.Root + "/.git/hooks/pre-commit"
		f.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(script), 0o755)))
		_, err := InstallHook(t.Context(), f.Project)
		f.Must(err)
		f.Sh("grep -q 'ws gate' " + path)
		_, err = UninstallHook(t.Context(), f.Project)
		if got, _ := os.ReadFile(path); err != nil || string(got) != script {
			t.Errorf("the hook is %q: %v", got, err)
		}
	}
}
