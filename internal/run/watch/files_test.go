//go:build linux

package watch

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

func TestFilesReportsWritesWithWatchesAndWithout(t *testing.T) {
	for _, room := range []int{0, 100} {
		dir := testenv.Dir(t, "")
		run(t, dir, "mkdir sub; touch a sub/b")
		var f Files
		f.open()
		defer f.Close()
		f.room = room
		if old := f.Add([]string{dir + "/a", dir + "/sub/b"}, time.Now().UnixNano()); len(old) > 0 {
			t.Errorf("%q count as changed from the start", old)
		}
		for _, c := range []struct{ script, replaced, want string }{
			{"cat a sub/b", "", ""},
			{"ln a other; echo x >other; rm other", "", "/a"},
			{"mv sub away", "/sub", "/sub/b"},
			{"mkdir sub; touch sub/b", "/sub", "/sub/b"},
			{"ln sub/b other; echo x >other", "", "/sub/b"},
			{"echo x >away/b", "", ""},
		} {
			fsx.WaitForTick(time.Now().UnixNano())
			run(t, dir, c.script)
			var replaced []string
			if c.replaced != "" {
				replaced = []string{dir + c.replaced}
			}
			if got := strings.ReplaceAll(strings.Join(f.Changes(replaced), " "), dir, ""); got != c.want {
				t.Errorf("with room for %d, %s: got %q", room, c.script, got)
			}
		}
		if room > 0 && len(f.inDoubt) > 0 {
			t.Errorf("files that nobody uses are still in doubt: %v", f.inDoubt)
		}
	}
}

// tmpfs stamps no write through a mapping after the first.
func TestFilesDistrustsAWriterInMemory(t *testing.T) {
	file, err := os.CreateTemp("/dev/shm", "ws-test-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	var fs unix.Statfs_t
	if err := unix.Statfs(file.Name(), &fs); err != nil || fs.Type != unix.TMPFS_MAGIC {
		t.Fatal("/dev/shm is no tmpfs", err)
	}
	var f Files
	defer f.Close()
	f.Add([]string{file.Name()}, 0)
	for range 2 {
		if len(f.Changes(nil)) != 1 {
			t.Error("a file with a writer counts as unchanged")
		}
	}
	file.Close()
	f.Changes(nil)
	if changed := f.Changes(nil); len(changed) > 0 {
		t.Errorf("without a writer, %q still count as changed", changed)
	}
}
