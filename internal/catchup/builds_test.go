//go:build linux

package catchup

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ws/ws/text"
)

func TestTheSearchForBuildsGoesWhereThingsChangedLast(t *testing.T) {
	w := newWorld(t)
	const dirs = 2 * mostExamined / costOfListing // more than it can look at
	since := time.Now().Add(-time.Hour)
	for i := range dirs {
		dir := fmt.Sprint("d", i)
		w.must(os.Mkdir(w.root+"/"+dir, 0o755))
		w.save(dir+"/output", "")
		changed := since.Add(time.Duration(i) * time.Second)
		w.must(os.Chtimes(w.root+"/"+dir, changed, changed))
	}
	found := builds{Dirs: []text.Raw{text.Raw(w.root)}, Since: since.UnixNano()}.scan(nil)
	if found[w.root+"/a"] == 0 || found[fmt.Sprint(w.root, "/d", dirs-1, "/output")] == 0 {
		t.Errorf("it has missed the given directory, or the newest one: %v", found)
	}
	if found[w.root+"/d0/output"] != 0 {
		t.Error("it has gone on to the oldest directory")
	}
}
