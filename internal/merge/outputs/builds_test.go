package outputs

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/text"
)

func TestTheSearchForBuildsGoesWhereThingsChangedLast(t *testing.T) {
	const dirs = 2 * mostExamined / costOfListing // more than a sample can look at
	root := t.TempDir()
	since := time.Now().Add(-time.Hour)
	for i := range dirs {
		dir := fmt.Sprint(root, "/.d", i)
		changed := since.Add(time.Duration(i) * time.Second)
		err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/output", nil, 0o644))
		if err := errors.Join(err, os.Chtimes(dir, changed, changed)); err != nil {
			t.Fatal(err)
		}
	}
	builds := Builds{Dirs: []text.Raw{text.Raw(root)}, Since: since.UnixNano()}
	found := builds.Scan(nil)
	if found[fmt.Sprint(root, "/.d", dirs-1, "/output")] == 0 || found[root+"/.d0/output"] != 0 {
		t.Errorf("a sample must have the newest directory, and not the oldest: %v", found)
	}

	if err := os.WriteFile(root+"/Makefile", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if found := builds.Scan(nil); len(found) != dirs+1 {
		t.Errorf("beside a Makefile it has found %d files, want all %d", len(found), dirs+1)
	}
}
