package journal

import (
	"errors"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

func TestResumeGoesOnWithoutReading(t *testing.T) {
	fs, c := newLog(t, 2)
	mark := c.Mark()
	c.Close()
	observed := 0
	resumed, err := Resume(fs, dir, mark, true, func(Record) error {
		observed++
		return nil
	})
	must(t, err)
	must(t, resumed.Commit("tick", c.tick(0)))
	again := reopen(t, fs)
	if observed != 1 || again.count != 7 || again.End() != resumed.End() {
		t.Errorf("observed %d records, and the log then counts to %d", observed, again.count)
	}
}

func TestResumeRefusesALogThatHasChanged(t *testing.T) {
	changes := map[string]func(fs fsx.FS, other *counter){
		"appended": func(_ fsx.FS, other *counter) { must(t, other.Append("tick", other.tick(0))) },
		"cut":      func(fs fsx.FS, _ *counter) { writeLines(t, fs, 1, readLines(t, fs, 1)[0]) },
		"removed":  func(fs fsx.FS, _ *counter) { must(t, fs.Remove(first)) },
		"rotated": func(_ fsx.FS, other *counter) {
			state, _ := other.state()
			must(t, other.rotate(state, key))
		},
	}
	for name, change := range changes {
		fs, c := newLog(t, 1)
		mark := c.Mark()
		change(fs, reopen(t, fs))
		_, err := Resume(fs, dir, mark, false, nil)
		if !errors.Is(err, errChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
