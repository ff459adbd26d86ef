//go:build linux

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
		case <-w.Wake:
		case <-hung:
			t.Fatalf("want %q among %q", names, reported)
		}
	}
}

var modes = map[string]func(*Watcher, context.Context){
	"watching": (*Watcher).Run,
	"polling": func(w *Watcher, ctx context.Context) {
		w.failure = unix.ENOSPC
		close(w.begun)
		w.poll(ctx)
	},
}

func TestAfterAFlushNoChangeIsMissing(t *testing.T) {
	for name, start := range modes {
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
	for name, start := range modes {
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

func TestChangesMissesNothing(t *testing.T) {
	root := testenv.Dir(t, "") + "/root"
	run(t, fsx.Parent(root), "mkdir -p root/a/b root/skipped; touch root/a/b/f")
	w, err := Open([]string{root}, func(dir string) bool { return dir == root+"/skipped" })
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	expect := func(after, want string) {
		t.Helper()
		paths, err := w.Changes()
		if got := strings.ReplaceAll(strings.Join(paths, " "), root, "."); got != want || err != nil {
			t.Errorf("%s: got %q, %v", after, got, err)
		}
	}
	for _, c := range []struct{ script, want string }{
		{"cat a/b/f; touch skipped/f", ""},
		{"echo x >> a/b/f", "./a/b/f"},
		{"mkdir -p new/deep", "./new"},
		{"touch new/deep/f", "./new/deep/f"},
		{"mv a moved", "./a ./moved"},
		{"chmod 600 moved/b/f", "./moved/b/f"},
		{"mkdir -m 0 shut", "./shut"},
		{"chmod 700 shut", "./shut"},
		{"touch shut/f", "./shut/f"},
	} {
		run(t, root, c.script)
		expect(c.script, c.want)
	}

	log, err := os.OpenFile(root+"/shut/f", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	fmt.Fprintln(log, "a line")
	expect("a write to a file that stays open", "./shut/f")

	run(t, root, "mv ../root ../away; mv ../away ../root")
	expect("moving the root", ".")

	w.mostWatches = len(w.dirs)
	run(t, root, "mkdir more")
	if _, err := w.Changes(); err == nil {
		t.Error("there was no error when the watches ran out")
	}
}

func TestExchangedDirectoriesStayWatched(t *testing.T) {
	dir := testenv.Dir(t, "")
	run(t, dir, "mkdir a b")
	w := New(Options{Roots: []string{dir}, Skip: func(string) bool { return false }, Polling: func(error) {}})
	go w.Run(t.Context())
	w.Flush(t.Context())
	if err := unix.Renameat2(unix.AT_FDCWD, dir+"/a", unix.AT_FDCWD, dir+"/b", unix.RENAME_EXCHANGE); err != nil {
		t.Skip(err)
	}
	w.Flush(t.Context())
	run(t, dir, "touch a/f b/f")
	await(t, w, "a/f", "b/f")
}
