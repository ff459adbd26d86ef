package mount

import (
	"os"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

// A save of nothing but appended bytes adds them to the task's file, so it matters that they are counted right.
func TestADraftCountsWhatWasOnlyAppended(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := t.TempDir() + "/draft"
	must(os.WriteFile(path, []byte("old"), 0o600))
	file, err := fsx.Disk.Open(path, os.O_RDWR)
	must(err)
	defer file.Close()
	d := &draft{file: file}
	add := func(data string, want int64) {
		t.Helper()
		_, err := d.append([]byte(data))
		must(err)
		if d.Appended != want || !d.unsaved {
			t.Errorf("after %q, %d bytes count as appended, want %d", data, d.Appended, want)
		}
	}
	add("ab", 2)
	add("c", 3)
	must(d.truncate(4))
	add("d", 0)
	if content, _ := os.ReadFile(path); string(content) != "oldad" {
		t.Errorf("it holds %q", content)
	}
}
