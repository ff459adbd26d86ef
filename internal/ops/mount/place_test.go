package mount

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/project/projecttest"
)

func TestOnlyANewOrEmptyDirectoryBecomesALink(t *testing.T) {
	f := projecttest.New(t)
	home := f.Project.Home
	f.Sh("cd; mkdir empty full private; touch file full/kept")
	for dir, why := range map[string]string{
		"/new":              "",
		"/empty":            "",
		"/full":             "not empty",
		"/file":             "not a directory",
		"/missing/new":      "there is no directory",
		"/project/sub":      "inside the project",
		"/private/x":        "of ws's own",
		"/.local/state/ws/": "of ws's own",
	} {
		isDir, err := checkLink(f.Project, home+dir, home+"/private")
		if why == "" && (err != nil || isDir != (dir == "/empty")) {
			t.Errorf("%s: is a directory: %v, error: %v", dir, isDir, err)
		}
		if why != "" && (!errors.Is(err, fault.Usage) || !strings.Contains(err.Error(), why)) {
			t.Errorf("%s: got %v, want %q", dir, err, why)
		}
	}
}

func TestClearingGivesTheDirectoryBack(t *testing.T) {
	f := projecttest.New(t)
	home := f.Project.Home
	f.Sh("mkdir ~/view")
	p := place{Point: text.Raw(home + "/private/name/project"), Link: text.Raw(home + "/view"), WasDir: true}
	f.Must(p.prepare())
	if target, _ := os.Readlink(p.dir()); target != string(p.Point) {
		t.Fatalf("the link leads to %q", target)
	}
	f.Must(p.clear())
	f.Must(p.clear())
	if !fsx.Probe(home+"/view").IsDir() || fsx.Probe(home+"/private/name").Exists() {
		t.Errorf("left: %s", f.Sh("find ~/view ~/private -ls"))
	}
}

func TestClearingKeepsWhatTheUserHasPutThere(t *testing.T) {
	f := projecttest.New(t)
	home := f.Project.Home
	p := place{Point: text.Raw(home + "/private/name/project"), Link: text.Raw(home + "/view")}
	f.Must(p.prepare())
	f.Sh("echo saved > ~/view/late; rm ~/view; echo mine > ~/view")
	f.Must(p.clear())
	if got := f.Sh("cat ~/private/name/project/late ~/view"); got != "saved\nmine\n" {
		t.Errorf("got %q", got)
	}
}
