package watch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

func run(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// await waits until each name has been reported, and returns all that were.
func await(t *testing.T, w *Watcher, names ...string) (reported []string) {
	t.Helper()
	hung := time.After(time.Minute)
	for {
		for _, path := range w.Take() {
			reported = append(reported, strings.TrimPrefix(path, w.Roots[0]+"/"))
		}
		if !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(reported, name) }) {
			return reported
		}
		select {
		case <-w.Stirred:
		case <-hung:
			t.Fatalf("want %q among %q", names, reported)
		}
	}
}

var ways = map[string]func(*Watcher, context.Context){
	"watching": (*Watcher).Run,
	"polling": func(w *Watcher, ctx context.Context) {
		w.failure = unix.ENOSPC
		close(w.begun)
		w.poll(ctx)
	},
}

func TestAfterAFlushNoChangeIsMissing(t *testing.T) {
	for name, start := range ways {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Dir(t, "")
			w := New(Options{
				Roots:   []string{dir},
				Skip:    func(string) bool { return false },
				Polling: func(why error) { t.Error(why) },
			})
			go start(w, t.Context())
			for n := range 200 {
				path := fmt.Sprintf("%s/%d/inner", dir, n)
				if err := os.MkdirAll(path, 0o700); err != nil {
					t.Fatal(err)
				}
				w.Flush(t.Context())
				if changed := w.Take(); !slices.Contains(changed, path) {
					t.Fatalf("want %s among %q", path, changed)
				}
			}
		})
	}
}

func TestChangesAreReportedWithWatchesAndWithout(t *testing.T) {
	for name, start := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := testenv.Dir(t, "")
			run(t, dir, "mkdir -p d/e skipped; echo > old; echo > d/e/f")
			since := time.Now().UnixNano()
			fsx.WaitForTick(since)
			run(t, dir, "echo > early")
			w := New(Options{
				Roots:   []string{dir},
				Since:   since,
				Skip:    func(path string) bool { return fsx.Base(path) == "skipped" },
				Polling: func(why error) { t.Error(why) },
			})
			go start(w, t.Context())
			reported := await(t, w, "early")
			run(t, dir, "echo > skipped/f; mv d moved; mkdir -p new/deep; echo > new/deep/f")
			reported = append(reported, await(t, w, "moved/e/f", "new/deep/f")...)
			run(t, dir, "echo > moved/e/later")
			reported = append(reported, await(t, w, "moved/e/later")...)
			if slices.Contains(reported, "skipped/f") || slices.Contains(reported, "d/e/later") {
				t.Errorf("it reported %q", reported)
			}
		})
	}
}
