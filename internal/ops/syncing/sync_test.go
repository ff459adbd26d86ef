package syncing

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
)

func TestNewBaseOutlastsTheNextSave(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(err)
	path := root + "/a"
	for name, mine := range map[string]string{"merged": "mine\n2\n3\n4\n", "marked": "1\n2\n3\nmine\n"} {
		must(os.WriteFile(path, []byte(mine), 0o600))
		entries := []overlay.Entry{{
			Path:   path,
			Before: overlay.WithData(0o600, []byte("1\n2\n3\n4\n")),
			After:  overlay.WithData(0o600, []byte("1\n2\n3\ntask\n")),
		}}
		planned, err := plan.Make(t.Context(), entries, plan.Options{Root: root})
		must(err)
		rebased := restate(planned, entries, func(string) bool { return false }, &Result{})
		must(os.WriteFile(path, []byte("saved again\n"), 0o600))
		if base, err := rebased[0].Before.Read(); string(base) != mine {
			t.Errorf("%s: the base is %q: %v", name, base, err)
		}
		if err := checkWhole(gitrepo.Repo{}, rebased); !errors.Is(err, errOvertaken) {
			t.Errorf("%s: the save was not noticed: %v", name, err)
		}
	}
}

func TestAFileThatWasOnlyBrieflyGoneGetsNoMarkers(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/back", []byte("mine\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"back": errOvertaken, "gone": nil} {
		marked := overlay.Entry{Path: dir + "/" + name, After: overlay.WithData(0o644, nil), Flags: overlay.Marked}
		if err := checkWhole(gitrepo.Repo{}, []overlay.Entry{marked}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}
