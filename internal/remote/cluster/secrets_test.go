package cluster

import (
	"strings"
	"testing"

	"github.com/ws/ws/internal/state/project/projecttest"
)

func TestACredentialThatIsNotCommittedStopsASnapshot(t *testing.T) {
	const add = `echo ghp_k3Jq8Zr1Vb6Nw0Xy""5Tc9Lm2Hd7Pf4Gs8Ae1U >> `
	for script, want := range map[string]string{
		add + "a; git commit -qam meant; echo more >> a": "",
		add + "a":            "your edits",
		add + "a; git add a": "staged",
		add + "a; git stash -q; echo 1 > a; git stash -q": "a stash",
		add + "new; git stash -qu":                        "a stash",
		add + "a; git update-index --skip-worktree a":     "a",
	} {
		f := projecttest.New(t)
		f.Sh("git init -q; echo 0 > a; git add a; git commit -qm first; " + script)
		places, err := uncommittedInGit(t.Context(), f.Project)
		f.Must(err)
		if got := strings.Join(places, ", "); !strings.HasSuffix(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: %q", script, got)
		}
	}
}
