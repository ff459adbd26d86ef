package catchup

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/overlay"
)

type world struct {
	*testing.T
	root    string
	request Request
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) save(name, content string) {
	w.must(os.WriteFile(w.root+"/"+name, []byte(content), 0o644))
}

// newWorld returns a workspace that has added a line to the files a and b, and a new tree.
func newWorld(t *testing.T) *world {
	dir := testenv.Dir(t, "")
	w := &world{T: t, root: dir + "/project"}
	w.must(os.Mkdir(w.root, 0o755))
	var entries []overlay.Entry
	for _, name := range []string{"a", "b"} {
		w.save(name, "1\n2\n3\n")
		base, _, err := overlay.Real(w.root+"/"+name, overlay.Version{})
		w.must(err)
		entries = append(entries, overlay.Entry{
			Path:   w.root + "/" + name,
			Before: base,
			After:  file("1\n2\n3\ntask\n"),
		})
	}
	entries = append(entries, overlay.Entry{Path: w.root + "/tree", After: overlay.Version{Mode: fsx.Dir | 0o755}})
	entries = append(entries, overlay.Entry{Path: w.root + "/tree/leaf", After: file("leaf\n")})
	layers := overlay.Store{Dir: dir + "/state", Project: w.root}
	stack, err := layers.Build(nil, entries)
	w.must(err)
	w.request = Request{
		Layers:  layers,
		Stack:   stack,
		Memo:    dir + "/state/memo",
		Options: plan.Options{Root: w.root, Home: dir},
		Hidden:  func() func(string) bool { return func(string) bool { return false } },
	}
	return w
}

func file(content string) overlay.Version { return overlay.WithData(0o644, []byte(content)) }

// catchUp makes catch-ups until the files are old enough for one to be relied on.
func (w *world) catchUp() (holds bool) {
	for deadline := time.Now().Add(time.Minute); !holds && time.Now().Before(deadline); {
		result, err := Make(w.Context(), w.request)
		w.must(err)
		w.request.Last = result.CatchUp
		_, holds = Last(w.Context(), w.request)
	}
	return holds
}

func (w *world) content(stack overlay.Stack, name string) string {
	entries, err := w.request.Layers.Fold(stack)
	w.must(err)
	data, err := overlay.Find(entries, w.root+"/"+name).After.Read()
	w.must(err)
	return string(data)
}

func TestTheLastCatchUpHoldsUntilAPendingFileChanges(t *testing.T) {
	w := newWorld(t)
	holds := w.catchUp()
	if len(w.request.Last) > 0 || !holds {
		t.Errorf("with nothing changed, the catch-up is %v", w.request.Last)
	}
	if watched := strings.Join(readMemo(w.request.Memo).watched, " "); strings.Contains(watched, "leaf") {
		t.Errorf("it looks inside a new tree: %s", watched)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, holds := Last(stopped, w.request); holds {
		t.Error("it holds without a look")
	}
	w.save("a", "mine\n2\n3\n")
	if _, holds := Last(w.Context(), w.request); holds {
		t.Error("it holds after an edit")
	}
}

func TestAMemoOfSeveralBatchesHoldsUntilItsLastFileChanges(t *testing.T) {
	w := newWorld(t)
	var m memo
	for i := range 2*batchSize + 1 {
		m.watched = append(m.watched, fmt.Sprint(watchAll, w.root, "/f", i))
	}
	w.save("f0", "")
	m.statRest()
	m.Digest = m.digest()
	m.stats = nil
	if !m.holds(t.Context()) {
		t.Error("it does not hold, with nothing changed")
	}
	w.save(fmt.Sprint("f", 2*batchSize), "")
	if m.holds(t.Context()) {
		t.Error("it holds after an edit")
	}
}

func TestAStepAdoptsOnlyTheMergesThatItBuiltOn(t *testing.T) {
	w := newWorld(t)
	w.save("a", "mine\n2\n3\n")
	w.save("b", "mine\n2\n3\n")
	w.catchUp()
	r := w.request
	step := []overlay.Entry{{Path: w.root + "/a"}}
	adopted, err := Adopt(r.Layers, r.Stack, r.Last, step)
	w.must(err)
	rest, err := Remainder(r.Layers, adopted, r.Last, step)
	w.must(err)
	const merged = "mine\n2\n3\ntask\n"
	if a, b := w.content(adopted, "a"), w.content(adopted, "b"); a != merged || b == merged {
		t.Errorf("the workspace has %q and %q", a, b)
	}
	if b := w.content(slices.Concat(adopted, rest), "b"); b != merged {
		t.Errorf("the view has %q", b)
	}
}
