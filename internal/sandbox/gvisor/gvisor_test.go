package gvisor

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// The runtime's conformance suite is run by package native, which does the calling.

func must(t *testing.T, all ...error) {
	t.Helper()
	if err := errors.Join(all...); err != nil {
		t.Fatal(err)
	}
}

func TestFindPassesOverWhatTheProjectCouldSupply(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(top)
	for dir, mode := range map[string]os.FileMode{"relative": 0o755, "plain": 0o644, "installed": 0o755} {
		must(t, os.Mkdir(dir, 0o755), os.WriteFile(dir+"/runsc", nil, mode))
	}
	unfit := "relative:" + top + "/plain"
	if found, err := Find(unfit); err == nil {
		t.Errorf("found %s", found)
	}
	if found, err := Find(unfit + ":" + top + "/installed"); found != top+"/installed/runsc" {
		t.Errorf("found %q, %v", found, err)
	}
}

func TestBoot(t *testing.T) {
	c := Container{Bundle: t.TempDir(), Root: "/guest"}
	argv, err := c.Boot(Process{Argv: []string{"first"}, Passed: 2})
	must(t, err)
	for _, want := range []string{"--overlay2=none", "--pass-fd=3:3", "--pass-fd=4:4"} {
		if !slices.Contains(argv, want) {
			t.Errorf("%q lacks %s", argv, want)
		}
	}
	if slices.Contains(argv, "--pass-fd=5:5") {
		t.Errorf("%q passes too much", argv)
	}
	var spec specs.Spec
	data, err := os.ReadFile(c.Bundle + "/config.json")
	must(t, err, json.Unmarshal(data, &spec))
	if spec.Root.Path != "/guest" || !spec.Process.NoNewPrivileges || len(spec.Process.Capabilities.Bounding) > 0 {
		t.Errorf("the bundle has %s", data)
	}
}

func TestFailure(t *testing.T) {
	cases := []struct {
		log    string
		status int
		want   string
	}{
		{"flag provided but not defined: -overlay2\nUsage: runsc\n", 2, "too old"},
		{"", 2, "too old"},
		{"", 1, "status 1; ws doctor"},
		{"starting\nno such platform\n", 128, "status 128: no such platform;"},
		{"panic: out of bounds\ngoroutine 1\n", 2, "status 2: panic: out of bounds;"},
	}
	for _, c := range cases {
		container := Container{Bundle: t.TempDir()}
		must(t, os.WriteFile(container.Log(), []byte(c.log), 0o600))
		if got := container.Failure(c.status); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %q", c.log, got)
		}
	}
}
