//go:build linux

package workspace_test

import (
	"go/build"
	"slices"
	"strings"
	"testing"
)

// tiers holds the packages that have state or start processes, from the top. Each may import only later ones.
var tiers = []string{
	"cmd/ws",
	"internal/front/mcp",
	"internal/front/tui",
	"workspace",
	"internal/cluster",
	"internal/handoff",
	"internal/doctor",
	"internal/gate",
	"internal/mount",
	"internal/union",
	"internal/pending",
	"internal/session",
	"internal/follow",
	"internal/catchup",
	"internal/snapshot",
	"internal/sandbox/native",
	"internal/sandbox",
	"internal/view",
	"internal/project",
	"internal/store",
	"review",
	"rollback",
	"internal/ground",
	"internal/git/legacy",
	"internal/git/carry",
	"internal/git/staged",
	"internal/git/gitmerge",
	"internal/git/gitrepo",
	"internal/git/gitdir",
	"internal/git/gitview",
	"internal/git/gitcmd",
	"overlay",
	"journal",
	"internal/fsx",
}

func importsOf(t *testing.T, dir string) (names []string) {
	found, err := build.ImportDir("../"+dir, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range found.Imports {
		names = append(names, strings.TrimPrefix(path, "github.com/ws/ws/"))
	}
	return names
}

func TestImportsPointDown(t *testing.T) {
	api := slices.Index(tiers, "workspace")
	for tier, dir := range tiers {
		for _, name := range importsOf(t, dir) {
			at := slices.Index(tiers, name)
			if at >= 0 && at < tier {
				t.Errorf("%s imports %s, which is above it", dir, name)
			}
			if tier < api && strings.HasPrefix(name, "internal/") && !strings.HasPrefix(name, "internal/front/") {
				t.Errorf("the front end %s imports %s, and not only the public API", dir, name)
			}
		}
	}
}

func TestTheFacadeMakesNoSystemCalls(t *testing.T) {
	for _, name := range importsOf(t, "workspace") {
		if slices.Contains([]string{"os", "os/exec", "net", "syscall", "golang.org/x/sys/unix"}, name) {
			t.Errorf("workspace imports %s", name)
		}
	}
}
