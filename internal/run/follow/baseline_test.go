package follow

import (
	"sync"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/state/project/projecttest"
)

// A task's checkpoint does this. The race detector is the sharper judge of it.
func TestABaselineCanBeReadWhileItIsTaken(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("for n in $(seq 200); do echo $n > file$n; done")
	path := f.Project.Root + "/file7"
	untouched := func(string, fsx.Stat) bool { return true }
	base := newBaseline(f.Project)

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
