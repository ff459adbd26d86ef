//go:build unix

package union

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project/projecttest"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

func TestMain(m *testing.M) {
	fsx.ServeUnlock()
	os.Exit(m.Run())
}

type fixture struct {
	*projecttest.Fixture
	t    *testing.T
	tree *Tree
	root string
}

func newFixture(t *testing.T, script string) *fixture {
	f := &fixture{Fixture: projecttest.New(t), t: t}
	f.Sh(script)
	tree, err := Open(t.Context(), f.Workspace)
	f.Must(err)
	t.Cleanup(tree.Close)
	f.tree = tree
	f.root = tree.Root()
	return f
}

func (f *fixture) write(name, data string) error {
	file, path, err := f.tree.NewScratch()
	f.Must(err)
	defer file.Close()
	_, err = file.WriteAt([]byte(data), 0)
	f.Must(err)
	content := Content{File: path, Mode: fsx.Regular | 0o644, Mtime: time.Now().UnixNano()}
	return f.tree.Write(f.root+"/"+name, content, false)
}

func (f *fixture) read(name string) string {
	reader, err := f.tree.OpenFile(f.root + "/" + name)
	f.Must(err)
	defer reader.Close()
	data := make([]byte, 1000)
	count, _ := reader.ReadAt(data, 0)
	return string(data[:count])
}

func (f *fixture) head() *store.Head {
	state, err := f.Project.Store.Current(f.t.Context())
	f.Must(err)
	return state.Head(f.Name)
}

// listing describes all that is beneath a directory, a line each.
func (f *fixture) listing(dir string) (lines []string) {
	children, err := f.tree.List(f.root + dir)
	f.Must(err)
	for _, child := range children {
		name := dir + "/" + child.Name
		if child.IsDir() {
			lines = append(append(lines, name), f.listing(name)...)
		} else {
			lines = append(lines, name+" "+f.read(name[1:]))
		}
	}
	return lines
}

func realListing(top string) (lines []string) {
	_ = fsx.Walk(top, func(path string, st fsx.Stat) bool {
		line := path[len(top):]
		if !st.IsDir() {
			data, _ := os.ReadFile(path)
			line += " " + string(data)
		}
		lines = append(lines, line)
		return true
	})
	return lines
}

func TestOneSaveIsOneStep(t *testing.T) {
	f := newFixture(t, "echo old > a")
	f.Must(f.write("a.tmp", "new\n"))
	f.Must(f.tree.Rename(f.root+"/a.tmp", f.root+"/a", false))
	_, err := pending.Collect(t.Context(), f.Project, 0)
	f.Must(err)
	entries, err := f.Project.Store.Layers.Fold(f.head().Stack)
	f.Must(err)
	base, err := overlay.Find(entries, f.root+"/a").Before.Read()
	f.Must(err)
	if f.head().Step != 1 || string(base) != "old\n" || overlay.Find(entries, f.root+"/a.tmp") != nil {
		t.Errorf("step %d has the base %q, and the entries %v", f.head().Step, base, entries)
	}
	f.tree.step.changed = time.Time{}
	f.Must(f.write("a", "later\n"))
	if f.head().Step != 2 || f.Sh("cat a") != "old\n" {
		t.Errorf("a later save gave step %d, and the real file %q", f.head().Step, f.Sh("cat a"))
	}
}

func TestATemporaryFileLeavesNoWorkspace(t *testing.T) {
	f := newFixture(t, "true")
	f.Must(f.write("tmp", "x"))
	f.Must(f.tree.Remove(f.root + "/tmp"))
	if f.head() != nil {
		t.Errorf("the workspace is %+v", f.head())
	}
}

func TestASaveBuildsOnTheMergeThatWasShown(t *testing.T) {
	f := newFixture(t, "seq 9 > a")
	f.Must(f.write("a", strings.Replace(f.read("a"), "9", "nine", 1)))
	f.Sh("sed -i s/1/one/ a")
	f.tree.expires = time.Time{}
	f.Must(f.write("a", strings.Replace(f.read("a"), "one", "ONE", 1)))
	_, err := pending.Collect(t.Context(), f.Project, 0)
	f.Must(err)
	f.Sh("sed -i s/5/five/ a")
	f.tree.expires = time.Time{}
	if got := f.read("a"); got != "ONE\n2\n3\n4\nfive\n6\n7\n8\nnine\n" {
		t.Errorf("the view has %q", got)
	}
}

func TestAHeadMakesADirectoryGuarded(t *testing.T) {
	f := newFixture(t, "mkdir repo; echo real > repo/config")
	f.Must(f.write("repo/config", "planted\n"))
	f.Must(f.write("repo/commondir", "planted\n"))
	f.Must(f.tree.Make(f.root+"/repo/info", fsx.Link|0o777, "elsewhere"))
	f.Must(f.write("repo/HEAD", "x"))
	got := f.listing("/repo")
	if !slices.Equal(got, []string{"/repo/HEAD x", "/repo/config real\n"}) {
		t.Errorf("the view has %q", got)
	}
	if err := f.write("repo/config", "again"); !errors.Is(err, unix.EROFS) {
		t.Errorf("writing to it gave %v", err)
	}
}

func TestChangesActAsOnARealDirectory(t *testing.T) {
	const files = "mkdir -p a/b c; echo 1 > a/a; echo 2 > a/b/c; echo 3 > b"
	names := rapid.SampledFrom(strings.Fields("a b c a/a a/b a/c c/a c/b a/b/c c/b/c"))
	rapid.Check(t, func(r *rapid.T) {
		f := newFixture(t, files)
		model := t.TempDir()
		f.Sh("cd " + model + "; " + files)
		for i := range rapid.IntRange(1, 12).Draw(r, "changes") {
			name := names.Draw(r, "name")
			var got, want error
			switch rapid.SampledFrom([]string{"write", "mkdir", "remove", "rename", "wait"}).Draw(r, "change") {
			case "write":
				data := strings.Repeat("x", i)
				got = f.write(name, data)
				want = os.WriteFile(model+"/"+name, []byte(data), 0o644)
			case "mkdir":
				got = f.tree.Make(f.root+"/"+name, fsx.Dir|0o755, "")
				want = os.Mkdir(model+"/"+name, 0o755)
			case "remove":
				got = f.tree.Remove(f.root + "/" + name)
				want = os.Remove(model + "/" + name)
			case "rename":
				to := names.Draw(r, "to")
				got = f.tree.Rename(f.root+"/"+name, f.root+"/"+to, false)
				want = unix.Rename(model+"/"+name, model+"/"+to)
			case "wait":
				f.tree.step = nil
				f.tree.expires = time.Time{}
			}
			if (got == nil) != (want == nil) || !slices.Equal(f.listing(""), realListing(model)) {
				r.Fatalf("got %v and %q; want %v and %q", got, f.listing(""), want, realListing(model))
			}
		}
		_, err := pending.Apply(t.Context(), f.Workspace, policy.Config{}, pending.ApplyOptions{}, pending.Checked{})
		if err != nil || !slices.Equal(realListing(f.root), realListing(model)) {
			r.Fatalf("the apply gave %v and %q; want %q", err, realListing(f.root), realListing(model))
		}
	})
}
