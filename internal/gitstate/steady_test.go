//go:build unix

package gitstate

import (
	"testing"
	"time"
)

func TestOnlyACommitMakesHeadUnsteady(t *testing.T) {
	repo := sampleRepo(t, "sha1", "")
	time.Sleep(LongestCommit + 50*time.Millisecond)

	for _, step := range []struct {
		script string
		steady bool
	}{
		{"touch a; git status; echo 2 > a; git add a", true},
		{"touch .git/index.lock", true}, // as while the user writes a commit's message
		{"git update-ref HEAD $(git commit-tree -m second HEAD^{tree})", false},
		{"true", false}, // the lock is still there
		{"rm .git/index.lock; git reset -q", false},
	} {
		began := time.Now().UnixNano()
		time.Sleep(20 * time.Millisecond) // for the file clock
		run(t, repo.Top, step.script)
		if steady := repo.IsSteadySince(began); steady != step.steady {
			t.Errorf("after %s: steady is %v", step.script, steady)
		}
	}
	if !repo.IsSteadySince(time.Now().UnixNano()) {
		t.Error("it is not steady once the commit is over")
	}
}
