package overlay

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

func file(content string) Version { return WithData(0o644, []byte(content)) }

var directory = Version{Mode: fsx.Dir | 0o755}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestComposeFlags(t *testing.T) {
	first, second, last := file("first"), file("second"), file("last")
	const own = Torn | GitPart | AllOrNone | Marked
	for name, c := range map[string]struct {
		older, newer, want Flags
		between            Version // what the older entry leaves
	}{
		"no flags":                      {0, 0, 0, directory},
		"Opaque lasts":                  {Opaque, 0, Opaque, directory},
		"Opaque outlasts a rebase":      {Opaque, Rebased, Opaque | Rebased, directory},
		"Opaque after a deletion":       {0, 0, Opaque, Version{}},
		"Opaque after a file":           {0, 0, Opaque, second},
		"Rebased lasts":                 {Rebased, 0, Rebased, directory},
		"Marked and Hidden last":        {Marked | Hidden, 0, Marked | Hidden, directory},
		"a rebase ends Marked, Hidden":  {Marked | Hidden, Rebased, Rebased, directory},
		"new content ends Torn":         {Torn, 0, 0, directory},
		"a change ends Inert":           {Inert, 0, 0, directory},
		"Inert can't take back changes": {0, Inert, 0, directory},
		"Inert twice":                   {Inert, Inert, Inert, directory},
		"Inert with a rebase":           {0, Inert | Rebased, Inert | Rebased, directory},
		"GitPart, AllOrNone don't last": {GitPart | AllOrNone, 0, 0, directory},
		"the newer entry's own flags":   {0, own, own, directory},
	} {
		got := Compose(
			[]Entry{{Path: "/a"}, {"/p", first, c.between, c.older}},
			[]Entry{{"/p", second, last, c.newer}, {Path: "/z"}},
		)
		base := first
		if c.newer&Rebased != 0 {
			base = second
		}
		if want := []Entry{{Path: "/a"}, {"/p", base, last, c.want}, {Path: "/z"}}; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func writeFiles(t *testing.T, root, content string, names ...string) {
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(root+"/"+name), 0o755))
		must(t, os.WriteFile(root+"/"+name, []byte(content), 0o644))
	}
}

func TestTree(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	p := top + "/project"
	s := Store{Dir: top + "/state", Project: p, Repository: func() string { return p + "/.git" }}
	names := []string{"kept", "edited", "deleted", "gone/x", "remade/x", "dir/x"}
	writeFiles(t, p, "real", append(names, ".git/HEAD", "later")...)
	fullCopy, err := s.NewFullCopy(func(files string) error {
		writeFiles(t, files+p, "copy", names...)
		return nil
	})
	must(t, err)
	var own Stack
	for _, step := range [][]Entry{{
		{Path: p + "/.git/HEAD", After: file("a part"), Flags: GitPart},
		{Path: p + "/edited", Before: file("real"), After: file("one")},
		{Path: p + "/gone", Before: directory},
		{Path: p + "/remade", Before: directory},
	}, {
		{Path: p + "/deleted", Before: file("real")},
		{Path: p + "/dir/new", After: file("two")},
		{Path: p + "/edited", Before: file("one"), After: file("two")},
		{Path: p + "/remade", After: directory},
	}} {
		own, err = s.Cover(own, step)
		must(t, err)
	}

	folded, err := s.Fold(own)
	must(t, err)
	if e := Find(folded, p+"/edited"); !e.Before.Same(file("real")) || !e.After.Same(file("two")) {
		t.Errorf("the fold has %+v", e)
	}
	for floor, stack := range map[string]Stack{"real": own, "copy": append(Stack{fullCopy}, own...)} {
		tree, err := s.Tree(stack)
		must(t, err)
		for name, want := range map[string]string{
			"kept": floor, "dir/x": floor, ".git/HEAD": "real", "later": map[string]string{"real": "real"}[floor],
			"edited": "two", "dir/new": "two", "deleted": "", "gone/x": "", "remade/x": "", "never": "",
		} {
			path := p + "/" + name
			v, err := tree.Version(path)
			must(t, err)
			read, err := v.Read()
			must(t, err)
			located, _ := os.ReadFile(tree.Locate(path))
			agree := tree.Size(path) == int64(len(want)) && tree.Mode(path).Exists() == (want != "")
			if string(read) != want || string(located) != want || !agree {
				t.Errorf("over the %s files, %s is %q and %q, want %q", floor, name, read, located, want)
			}
		}
		for dir, want := range map[string]string{"dir": "[new x]", "remade": "[]", "gone": "[]"} {
			if got, err := tree.Names(p + "/" + dir); err != nil || fmt.Sprint(got) != want {
				t.Errorf("over the %s files, %s holds %v (%v), want %s", floor, dir, got, err, want)
			}
		}
	}
}
