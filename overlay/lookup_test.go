package overlay

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

// randomLayer stores a manifest with about count entries, from a tree of a few thousand paths.
func randomLayer(t *testing.T, s Store, random *rand.Rand, count int) Layer {
	t.Helper()
	var entries []Entry
	for range count {
		e := Entry{Flags: []Flags{0, 0, 0, Opaque, Rebased, Hidden}[random.IntN(6)]}
		for range 1 + random.IntN(5) {
			e.Path += "/" + []string{"a", "a-", "a.b", "b", "c", "d"}[random.IntN(6)]
		}
		if random.IntN(300) == 0 {
			e.Path += "/.git/HEAD"
			e.Flags |= GitPart
		}
		for _, v := range []*Version{&e.Before, &e.After} {
			if random.IntN(4) > 0 {
				*v = Version{Mode: fsx.Dir | 0o755, Mtime: random.Int64()}
			}
		}
		entries = append(entries, e)
	}
	Sort(entries)
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Path == b.Path })
	id := NewID()
	if err := os.MkdirAll(s.Path(id), 0o700); err != nil {
		t.Fatal(err)
	}
	layer, err := s.finish(id, entries, &Lookup{})
	if err != nil {
		t.Fatal(err)
	}
	return layer
}

func sameEntries(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(a, b Entry) bool { return reflect.DeepEqual(a, b) })
}

func TestLookupAndOutlineAgreeWithTheFold(t *testing.T) {
	for seed := range uint64(20) {
		s := Store{Dir: t.TempDir()}
		random := rand.New(rand.NewPCG(seed, 0))
		var stack Stack
		for range 1 + random.IntN(4) {
			stack = append(stack, randomLayer(t, s, random, []int{5, 200, 1500}[random.IntN(3)]))
		}
		all, foldErr := s.Fold(stack)
		files, filesErr := s.Files(stack)
		lookup, lookupErr := s.Lookup(stack)
		canClose := func(dir *Entry) bool { return dir.After.Mtime%3 == 0 }
		outline, closed, outlineErr := s.Outline(stack, canClose)
		if err := errors.Join(foldErr, filesErr, lookupErr, outlineErr); err != nil {
			t.Fatal(err)
		}
		var wantOutline []Entry
		var wantClosed []string
		for _, e := range all {
			if !reflect.DeepEqual(lookup.Find(e.Path), Find(files, e.Path)) || lookup.Find(e.Path+"x") != nil {
				t.Fatalf("seed %d: Find(%s) = %v", seed, e.Path, lookup.Find(e.Path))
			}
			if !sameEntries(lookup.Beneath(e.Path), Beneath(files, e.Path)) {
				t.Fatalf("seed %d: Beneath(%s) differs", seed, e.Path)
			}
			if fsx.WithinAny(e.Path, wantClosed) {
				continue
			}
			wantOutline = append(wantOutline, e)
			hasGit := slices.ContainsFunc(Beneath(all, e.Path), func(e Entry) bool { return e.IsGitPart() })
			if e.After.Mode.IsDir() && canClose(&e) && !hasGit {
				wantClosed = append(wantClosed, e.Path)
			}
		}
		if !sameEntries(outline, wantOutline) || !slices.Equal(closed, wantClosed) {
			t.Fatalf("seed %d: the outline has %d entries, want %d", seed, len(outline), len(wantOutline))
		}
	}
}

// largeTree returns a store with one layer, which has the directory /deps with 1,000 entries, and then /z.
func largeTree(t *testing.T) (Store, Stack) {
	t.Helper()
	s := Store{Dir: t.TempDir()}
	dir := Version{Mode: fsx.Dir | 0o755}
	entries := []Entry{{Path: "/deps", After: dir}}
	for n := range 1000 {
		entries = append(entries, Entry{Path: fmt.Sprintf("/deps/%03d", n), After: dir})
	}
	if err := os.MkdirAll(s.Path("large"), 0o700); err != nil {
		t.Fatal(err)
	}
	layer, err := s.finish("large", append(entries, Entry{Path: "/z", After: dir}), &Lookup{})
	if err != nil {
		t.Fatal(err)
	}
	return s, Stack{layer}
}

func flipMiddleByte(t *testing.T, path string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	data[len(data)/2] ^= 1
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheBlocksThatAreAskedAboutAreRead(t *testing.T) {
	s, stack := largeTree(t)
	flipMiddleByte(t, s.Path("large")+"/manifest")
	outline, _, err := s.Outline(stack, func(*Entry) bool { return true })
	if err != nil || len(outline) != 2 {
		t.Fatalf("the outline has %d entries, and the error %v", len(outline), err)
	}
	lookup, err := s.Lookup(stack)
	if err != nil || lookup.Find("/deps/999") == nil || lookup.Err() != nil {
		t.Fatalf("a whole block can't be read: %v", err)
	}
	if lookup.Beneath("/deps"); !errors.Is(lookup.Err(), ErrDamaged) {
		t.Errorf("reading the damaged block gives %v", lookup.Err())
	}
	if _, err := s.Cover(stack, []Entry{{Path: "/deps/500/new"}}); !errors.Is(err, ErrDamaged) {
		t.Errorf("building on the damaged block gives %v", err)
	}
}

func TestAManifestIsReadWholeWithoutItsBlocks(t *testing.T) {
	for name, spoil := range map[string]func(path string){
		"torn":    func(path string) { flipMiddleByte(t, path) },
		"missing": func(path string) { os.Remove(path) },
	} {
		s, stack := largeTree(t)
		spoil(s.Path("large") + "/blocks")
		lookup, err := s.Lookup(stack)
		if err != nil || len(lookup.Beneath("/deps")) != 1000 || lookup.Err() != nil {
			t.Errorf("%s: the entries can't be read: %v", name, err)
		}
	}
}
