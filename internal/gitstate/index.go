//go:build unix

package gitstate

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/ws/ws/internal/fsx"
)

// IndexEntry is one staged path.
type IndexEntry struct {
	Name     string
	Object   string // raw bytes
	stat     [40]byte
	flags    uint16 // assume-valid and the stage
	extended uint16 // skip-worktree and intent-to-add
}

// Index is the staged paths, sorted.
type Index struct {
	Entries  []IndexEntry
	hashSize int
	packed   bool // version 4, whose names share their prefixes
	resolved map[string]resolved
}

// resolved is what a path's entries were before its conflict was resolved. It is no
// cache: git checkout --merge needs it to bring the conflict back.
type resolved struct {
	record  string   // as it is stored
	objects []string // in hex
}

const (
	flagExtended = 0x4000
	flagsKept    = 0xb000
	nameMask     = 0x0fff
	stageMask    = 0x3000
	assumeValid  = 0x8000
	skipWorktree = 0x4000
	intentToAdd  = 0x2000

	submoduleMode = 0o160000
	// nameGrowth bounds how many times longer than the file its names can be, when they share prefixes.
	nameGrowth = 128
)

// Places among the 32-bit fields of IndexEntry.stat. A time takes two.
const (
	statCtime = 0
	statMtime = 2
	statIno   = 5
	statMode  = 6
	statSize  = 9
)

var errIndex = errors.New("not an index that ws can read")

func (e IndexEntry) field(n int) uint32 { return binary.BigEndian.Uint32(e.stat[4*n:]) }

// Mode is the staged mode: a file, a link, a submodule, or a sparse directory.
func (e IndexEntry) Mode() fsx.Mode { return fsx.Mode(e.field(statMode)) }

// Size is the working file's size when it was last staged or refreshed.
func (e IndexEntry) Size() int64 { return int64(e.field(statSize)) }

// Plain reports whether the entry is merged, checked out and really staged.
func (e IndexEntry) Plain() bool { return e.flags == 0 && e.extended == 0 }

// Assumed reports whether git has been told not to look at the working file.
func (e IndexEntry) Assumed() bool { return e.flags&assumeValid != 0 || e.extended&skipWorktree != 0 }

// Describes reports whether a working file is provably the staged content, in
// an index that was written at indexTime.
func (e IndexEntry) Describes(st fsx.Stat, indexTime int64) bool {
	sameTimes := e.time(statCtime) == st.Ctime && e.time(statMtime) == st.Mtime
	sameFile := e.field(statIno) == uint32(st.Ino) && e.Size() == st.Size
	return e.Plain() && sameTimes && sameFile && st.Mtime < indexTime
}

func (e IndexEntry) time(n int) int64 { return int64(e.field(n))*1e9 + int64(e.field(n+1)) }

func sameMeaning(a, b IndexEntry) bool {
	sameFlags := a.flags == b.flags && a.extended == b.extended
	return a.Name == b.Name && a.Object == b.Object && a.Mode() == b.Mode() && sameFlags
}

// search returns the place of the first entry that does not sort before name.
func (x Index) search(name string) int {
	at, _ := slices.BinarySearchFunc(x.Entries, name, func(e IndexEntry, name string) int {
		return cmp.Compare(e.Name, name)
	})
	return at
}

// Lookup returns the entries for a path: one, or one for each side of a conflict.
func (x Index) Lookup(name string) []IndexEntry {
	start := x.search(name)
	end := start
	for end < len(x.Entries) && x.Entries[end].Name == name {
		end++
	}
	return x.Entries[start:end]
}

// Holds reports whether a path, or anything beneath it, is tracked.
func (x Index) Holds(name string) bool {
	at := x.search(name + "/")
	return len(x.Lookup(name)) > 0 || at < len(x.Entries) && fsx.Beneath(x.Entries[at].Name, name)
}

// around returns the paths that are staged above or beneath name.
func (x Index) around(name string) (others []string) {
	for end, c := range name {
		if c == '/' && len(x.Lookup(name[:end])) > 0 {
			others = append(others, name[:end])
		}
	}
	at := x.search(name + "/")
	for ; at < len(x.Entries) && fsx.Beneath(x.Entries[at].Name, name); at++ {
		others = append(others, x.Entries[at].Name)
	}
	return others
}

// Index reads the repository's own index. If there is none it is empty.
func (r Repo) Index() (Index, error) {
	if !fsx.Probe(r.Dir + "/index").Exists() {
		return Index{}, nil
	}
	data, err := fsx.ReadFile(fsx.Disk, r.Dir+"/index")
	if err != nil {
		return Index{}, err
	}
	return r.ParseIndex(data)
}

// ParseIndex reads an index that belongs to the repository.
func (r Repo) ParseIndex(data []byte) (Index, error) {
	return parseIndex(data, func(name string) ([]byte, error) { return fsx.ReadFile(fsx.Disk, r.Dir+"/"+name) })
}

func (e IndexEntry) isUnmerged() bool { return e.flags&stageMask != 0 }

func compareEntries(a, b IndexEntry) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.flags&stageMask, b.flags&stageMask))
}

func (x Index) sort() { slices.SortStableFunc(x.Entries, compareEntries) }

// Differences lists the paths whose entries differ.
func Differences(a, b Index) (names []string) {
	x := a.Entries
	y := b.Entries
	for len(x)+len(y) > 0 {
		switch {
		case len(x) > 0 && len(y) > 0 && sameMeaning(x[0], y[0]):
			x = x[1:]
			y = y[1:]
		case len(y) == 0 || len(x) > 0 && x[0].Name <= y[0].Name:
			names = append(names, x[0].Name)
			x = x[1:]
		default:
			names = append(names, y[0].Name)
			y = y[1:]
		}
	}
	return slices.Compact(names)
}

// Restaged returns the index file x, written at indexTime, with other objects at some paths.
func (x Index) Restaged(objects map[string]string, indexTime int64) []byte {
	from := Index{hashSize: x.hashSize}
	names := slices.Sorted(maps.Keys(objects))
	for _, name := range names {
		for _, e := range x.Lookup(name) {
			e.Object = objects[name]
			from.Entries = append(from.Entries, e)
		}
	}
	return x.with(from, names, indexTime).encode()
}

// with returns x, written at indexTime, with the named paths as from has them.
func (x Index) with(from Index, names []string, indexTime int64) Index {
	out := Index{hashSize: max(x.hashSize, from.hashSize), packed: x.packed, resolved: map[string]resolved{}}
	maps.Copy(out.resolved, x.resolved)
	for _, e := range x.Entries {
		if _, taken := slices.BinarySearch(names, e.Name); !taken {
			if e.time(statMtime) >= indexTime {
				clear(e.stat[4*statSize:]) // as git does: in a newer index it would pass for clean unseen
			}
			out.Entries = append(out.Entries, e)
		}
	}
	for _, name := range names {
		for _, e := range from.Lookup(name) {
			clear(e.stat[:4*statMode]) // it describes the sandbox's file; Refreshed fills in the real one's
			clear(e.stat[4*(statMode+1):])
			out.Entries = append(out.Entries, e)
		}
	}
	out.sort()
	return out
}

// replacing returns x with the named paths as from has them. It is for an index that is only compared.
func (x Index) replacing(from Index, names []string) Index { return x.with(from, names, math.MaxInt64) }

func newIndexEntry(name string, mode fsx.Mode, object string) IndexEntry {
	e := IndexEntry{Name: name, Object: object}
	binary.BigEndian.PutUint32(e.stat[4*statMode:], uint32(mode))
	return e
}

// isSparse reports whether some entry stands for a whole directory.
func (x Index) isSparse() bool {
	return slices.ContainsFunc(x.Entries, func(e IndexEntry) bool { return e.Mode().IsDir() })
}

// takeFlags gives the entries of a commit those that the same paths have in an index, as of a sparse checkout.
func (x Index) takeFlags(from Index) {
	for i := range x.Entries {
		if same := from.Lookup(x.Entries[i].Name); len(same) == 1 {
			x.Entries[i].flags = same[0].flags & assumeValid
			x.Entries[i].extended = same[0].extended & skipWorktree
		}
	}
}
