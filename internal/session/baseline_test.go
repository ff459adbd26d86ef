//go:build linux

package session

import (
	"sync"
	"testing"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/project/projecttest"
)

// A task's checkpoint does this. The race detector is the sharper judge of it.
func TestABaselineCanBeReadWhileItIsTaken(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("for n in $(seq 200); do echo $n > file$n; done")
	path := f.Project.Root + "/file7"
	untouched := func(string, fsx.Stat) bool { return true }
	base := newBaseline(f.Project, time.Now().UnixNano(), untouched)
	defer base.close()

	var taking sync.WaitGroup
	taking.Go(func() { base.take(t.Context(), untouched) })
	for range 10_000 {
		base.lookup(path)
	}
	taking.Wait()

	version, known := base.lookup(path)
	content, err := version.Read()
	if !known || err != nil || string(content) != "7\n" {
		t.Errorf("got %q, known: %v, error: %v", content, known, err)
	}
}

// An apply writes a branch under another name, possibly long before it renames that.
func TestABranchThatWasPutInPlaceAfterTheStartHasNoBase(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("git init -qb main; echo staged > .git/refs/heads/next")
	start := time.Now().UnixNano()
	fsx.WaitForTick(start)
	f.Sh("mv .git/refs/heads/next .git/refs/heads/main")
	base := newBaseline(f.Project, start, func(string, fsx.Stat) bool { return false })
	defer base.close()
	if _, known := base.lookup(f.Project.Root + "/.git/refs/heads/main"); known {
		t.Error("the new branch passes for the one that the run began with")
	}
	if _, known := base.lookup(f.Project.Root + "/.git/HEAD"); !known {
		t.Error("HEAD has not changed, and yet has no base")
	}
}
