package overlay

import (
	"slices"
	"sync/atomic"

	"github.com/ws/ws/internal/base/fsx"
)

// Lookup is a folded stack that reads only those parts of large manifests which it is asked about. So a small step
// costs the same however much the stack holds. Any number of goroutines may use a Lookup.
//
// A part that can't be read looks empty. The caller must therefore check Err before it acts on an answer.
type Lookup struct {
	tables  []table // oldest first
	failure atomic.Pointer[error]
}

// Lookup returns a Lookup with the same entries as Store.Files gives for the stack.
func (s Store) Lookup(stack Stack) (*Lookup, error) {
	return s.lookup(stack, func(entries []Entry) []Entry {
		return slices.DeleteFunc(entries, func(e Entry) bool { return e.IsGitPart() })
	})
}

// lookup returns the fold of those entries of a stack that filter returns.
func (s Store) lookup(stack Stack, filter func([]Entry) []Entry) (*Lookup, error) {
	l := &Lookup{}
	var small []Entry // neighbours that are read whole share one table
	for _, layer := range slices.Backward(stack) {
		blocks := s.readBlocks(layer)
		if blocks == nil {
			entries, _, err := s.readManifest(s.Path(layer.ID), layer.Manifest)
			if err != nil {
				return nil, err
			}
			small = Compose(filter(entries), small)
			continue
		}
		l.putBeneath(small)
		small = nil
		l.tables = slices.Insert(l.tables, 0, tableOn(blocks, func(b block) []Entry {
			entries, err := s.readBlock(layer, b)
			if err != nil {
				l.failure.CompareAndSwap(nil, &err)
			}
			return filter(entries)
		}))
	}
	l.putBeneath(small)
	return l, nil
}

// putBeneath adds sorted entries as the oldest layer.
func (l *Lookup) putBeneath(entries []Entry) {
	if len(entries) > 0 {
		l.tables = slices.Insert(l.tables, 0, tableOf(entries))
	}
}

// Err returns the first failure to read a part of a manifest.
func (l *Lookup) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Find returns the entry for path, or nil. The caller must not change the entry.
func (l *Lookup) Find(path string) (newer *Entry) {
	for _, t := range slices.Backward(l.tables) {
		switch older := t.find(path); {
		case older == nil:
		case newer == nil:
			newer = older
		default:
			newer = new(composed(older, *newer))
		}
	}
	return newer
}

// Beneath returns the sorted entries that are below dir.
func (l *Lookup) Beneath(dir string) (entries []Entry) {
	for _, t := range slices.Backward(l.tables) {
		entries = Compose(t.beneath(dir, 0), entries)
	}
	return entries
}

// ShowsFloor reports whether the directories above path let the files beneath the layers show, as Tree.ShowsFloor does.
func (l *Lookup) ShowsFloor(path string) bool { return showsFloor(path, l.Find) }

// Apart returns the sorted paths at which the files of two stacks can differ. It reads no layer that both stacks have.
func (s Store) Apart(a, b Stack) (paths []string, _ error) {
	isShared := func(l Layer) bool { return slices.Contains(a, l) && slices.Contains(b, l) }
	isApart := func(l Layer) bool { return !isShared(l) }
	layers := slices.Concat(a, b)
	if slices.Equal(slices.DeleteFunc(slices.Clone(a), isApart), slices.DeleteFunc(slices.Clone(b), isApart)) {
		layers = slices.DeleteFunc(layers, isShared) // they are in the same order
	}
	entries, err := s.Files(layers)
	for i := range entries {
		paths = append(paths, entries[i].Path)
	}
	return paths, err
}

// mayHaveMarked reports whether any of the layers has an entry with the flag Marked.
func (l *Lookup) mayHaveMarked() bool {
	return slices.ContainsFunc(l.tables, func(t table) bool {
		return slices.ContainsFunc(t.blocks, func(b block) bool { return b.marks&blockHasMarked != 0 })
	})
}

// hasGitBeneath reports whether isOfGit accepts an entry below dir.
func (l *Lookup) hasGitBeneath(dir string) bool {
	return slices.ContainsFunc(l.tables, func(t table) bool {
		return slices.ContainsFunc(t.beneath(dir, blockHasGit), func(e Entry) bool { return isOfGit(&e) })
	})
}

// Outline is Fold without the entries beneath the directories that canClose accepts, and it does not read those
// entries. A directory that holds anything of a git repository stays open. closed lists the others, sorted.
func (s Store) Outline(stack Stack, canClose func(dir *Entry) bool) (entries []Entry, closed []string, err error) {
	if s.IsOld(stack) {
		entries, err = s.Fold(stack) // old layers only make sense whole
		return entries, nil, err
	}
	l, err := s.lookup(stack, func(entries []Entry) []Entry { return entries })
	if err != nil {
		return nil, nil, err
	}
	var runs [][]Entry // joined at the end, since growing one long list would copy it many times
	for run := l.from(""); len(run) > 0; {
		next := pastPath(run[len(run)-1].Path)
		for i := 0; i < len(run); i++ {
			dir := &run[i]
			if !dir.After.Mode.IsDir() || !canClose(dir) || l.hasGitBeneath(dir.Path) {
				continue
			}
			closed = append(closed, dir.Path)
			if fsx.Beneath(next, dir.Path) {
				next = pastTree(dir.Path)
			}
			runs = append(runs, run[:i+1])
			run = run[i+1+len(Beneath(run, dir.Path)):]
			i = -1
		}
		runs = append(runs, run)
		run = l.from(next)
	}
	return slices.Concat(runs...), closed, l.Err()
}

// from is table.from for the fold. It reads one block of each table, and ends where the first of those blocks ends.
func (l *Lookup) from(path string) (run []Entry) {
	for _, t := range slices.Backward(l.tables) {
		older := t.from(path)
		if len(older) > 0 && len(run) > 0 {
			olderEnd, newerEnd := pastPath(older[len(older)-1].Path), pastPath(run[len(run)-1].Path)
			older, run = older[:search(older, newerEnd)], run[:search(run, olderEnd)]
		}
		run = Compose(older, run)
	}
	return run
}
