package crashfs

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantOutcomes checks the set of things that power cuts leave in some files.
func wantOutcomes(t *testing.T, f *FS, paths []string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(200) {
		var parts []string
		cut := f.PowerCut(seed)
		for _, path := range paths {
			data, err := fsx.ReadFile(cut, path)
			if err != nil {
				data = []byte("-")
			}
			parts = append(parts, string(data))
		}
		seen[strings.Join(parts, " ")] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Errorf("power cuts left %q, want %q", got, want)
	}
}

func TestNameAndContentAreSyncedApart(t *testing.T) {
	f, paths := New(), []string{"/a"}
	must(t, fsx.WriteFile(f, "/a", []byte("xy"), false))
	named, filled := f.Clone(), f.Clone()
	must(t, fsx.Sync(named, "/"), fsx.Sync(filled, "/a"), f.SyncAll("/"))
	wantOutcomes(t, named, paths, "", "x", "xy", "x\x00", "\x00\x00")
	wantOutcomes(t, filled, paths, "-", "xy")
	wantOutcomes(t, f, paths, "xy")
}

func TestRenamesAreAtomicButUnordered(t *testing.T) {
	f := New()
	for _, name := range []string{"a", "b", "c"} {
		must(t, fsx.WriteFile(f, "/"+name, []byte(name), false))
	}
	must(t, f.SyncAll("/"), f.Rename("/a", "/b", fsx.Exchange), f.Rename("/c", "/d", 0))
	wantOutcomes(t, f, []string{"/a", "/b", "/c", "/d"}, "a b c -", "b a c -", "a b - c", "b a - c")
	must(t, f.Rename("/d", "/e", 0))
	wantOutcomes(t, f, []string{"/c", "/d", "/e"}, "c - -", "- c -", "- - c")
}

func TestVolumesAreApart(t *testing.T) {
	f := New()
	must(t, f.Mount("/v"), fsx.WriteFile(f, "/v/a", nil, false), f.SyncAll("/"))
	wantOutcomes(t, f, []string{"/v/a"}, "-", "")
	if err := f.Rename("/v/a", "/a", 0); !errors.Is(err, unix.EXDEV) {
		t.Errorf("a rename between volumes gave %v", err)
	}
}

func TestReadOnlyDirectory(t *testing.T) {
	f := New()
	must(t, fsx.MkdirAll(f, "/a/b/c"), f.Chmod("/a/b", 0o555))
	for i, err := range []error{f.Remove("/a/b/c"), f.Make("/a/b/d", fsx.Dir, "", 0), f.Rename("/a/b", "/b", 0)} {
		if !errors.Is(err, unix.EACCES) {
			t.Errorf("operation %d gave %v", i, err)
		}
	}
}

func TestInject(t *testing.T) {
	for _, forGood := range []bool{false, true} {
		f := New()
		hit := f.Inject(Fault{unix.ENOSPC, 1, forGood})
		must(t, fsx.MkdirAll(f, "/a"))
		early, second, third := hit(), fsx.MkdirAll(f, "/b"), fsx.MkdirAll(f, "/c")
		if early || !hit() || !errors.Is(second, unix.ENOSPC) || (third != nil) != forGood {
			t.Errorf("for good %t: hit early %t, then %v and %v", forGood, early, second, third)
		}
	}
}
