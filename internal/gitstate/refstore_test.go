//go:build unix

package gitstate

import (
	"strings"
	"testing"
)

func TestAMergeSeesOneValueOfARefWhateverTheUserDoesMeanwhile(t *testing.T) {
	repo := sampleRepo(t, "sha1", "git branch -M main; git branch packed; git pack-refs --all; "+
		"git commit -qm second --allow-empty; git branch late")
	want := strings.TrimSpace(run(t, repo.Top, "git rev-parse HEAD"))
	store := refStores{}.at(repo.Dir)
	for _, name := range []string{"refs/heads/packed", "refs/heads/main"} {
		if _, _, err := store.ref(name); err != nil {
			t.Fatal(err)
		}
	}
	run(t, repo.Top, "git commit -qm third --allow-empty; git pack-refs --all")
	for _, name := range []string{"refs/heads/main", "refs/heads/late"} {
		if got, _, err := store.ref(name); got != want {
			t.Errorf("%s is %q, want %q: %v", name, got, want, err)
		}
	}
}
