package index

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// Entry is one staged path, or one side of a path that is in conflict.
type Entry struct {
	Name     string
	Object   string // the object's name, as raw bytes
	stat     [40]byte
	flags    uint16 // assume-valid and the stage
	extended uint16 // skip-worktree and intent-to-add
}

// Index is the staged paths, sorted. The zero Index stages nothing.
type Index struct {
	Entries  []Entry
	HashSize int  // of the object names, in bytes
	packed   bool // version 4, whose names share their prefixes
	resolved map[string]resolved
	trees    string // the TREE extension, as it was read
}

const (
	flagExtended = 0x4000
	flagsKept    = 0xb000
	nameMask     = 0x0fff
	stageMask    = 0x3000
	assumeValid  = 0x8000
	skipWorktree = 0x4000
	intentToAdd  = 0x2000

	// nameGrowth bounds how many times longer than the file its names can be, when they share prefixes.
	nameGrowth = 128
)

// SubmoduleMode is the mode of an entry that names a commit of another repository.
const SubmoduleMode = 0o160000

// Places among the 32-bit fields of Entry.stat. A time takes two.
const (
	statCtime = 0
	statMtime = 2
	statIno   = 5
	statMode  = 6
	statSize  = 9
)

var errFormat = errors.New("not an index that ws can read")

func (e Entry) field(n int) uint32 { return binary.BigEndian.Uint32(e.stat[4*n:]) }

// Mode is the staged mode: a file, a link, a submodule, or a sparse directory.
func (e Entry) Mode() fsx.Mode { return fsx.Mode(e.field(statMode)) }

// Size is the working file's size when it was last staged or refreshed.
func (e Entry) Size() int64 { return int64(e.field(statSize)) }

// Plain reports whether the entry has no flags: it is not in conflict, not only intended, and git looks at its working
// file.
func (e Entry) Plain() bool { return e.flags == 0 && e.extended == 0 }

// Assumed reports whether git has been told not to look at the working file.
func (e Entry) Assumed() bool { return e.flags&assumeValid != 0 || e.MayBeAbsent() }

// MayBeAbsent reports whether a checkout leaves the file out, as a sparse one does.
func (e Entry) MayBeAbsent() bool { return e.extended&skipWorktree != 0 }

// Describes reports whether the stat data proves that a working file has the staged content. indexTime is when the
// index was written.
func (e Entry) Describes(st fsx.Stat, indexTime int64) bool {
	sameTimes := e.time(statCtime) == st.Ctime && e.time(statMtime) == st.Mtime
	sameFile := e.field(statIno) == uint32(st.Ino) && e.Size() == st.Size
	return e.Plain() && sameTimes && sameFile && st.Mtime < indexTime
}

// HasStat reports whether git has found the staged content in a working file. An entry that comes from a commit or a
// patch, as after git reset, has no stat data.
func (e Entry) HasStat() bool { return e.time(statCtime) != 0 || e.time(statMtime) != 0 }

func (e Entry) time(n int) int64 { return int64(e.field(n))*1e9 + int64(e.field(n+1)) }

func sameMeaning(a, b Entry) bool {
	sameFlags := a.flags == b.flags && a.extended == b.extended
	return a.Name == b.Name && a.Object == b.Object && a.Mode() == b.Mode() && sameFlags
}

// search returns the place of the first entry that does not sort before name.
func (x Index) search(name string) int {
	at, _ := slices.BinarySearchFunc(x.Entries, name, func(e Entry, name string) int {
		return cmp.Compare(e.Name, name)
	})
	return at
}

// Lookup returns the entries for a path: one, or one for each side of a conflict.
func (x Index) Lookup(name string) []Entry {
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

// Around returns the paths that are staged above or beneath name.
func (x Index) Around(name string) (others []string) {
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

// IsUnmerged reports whether the entry is one side of a conflict.
func (e Entry) IsUnmerged() bool { return e.flags&stageMask != 0 }

func compareEntries(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.flags&stageMask, b.flags&stageMask))
}

// Sort puts the entries in the order that the other methods need.
func (x Index) Sort() { slices.SortStableFunc(x.Entries, compareEntries) }

// Differences returns the sorted paths whose entries differ between two indexes, stat data aside.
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

// Restaged returns the file for x with other raw objects at some paths. indexTime is as for With.
func (x Index) Restaged(objects map[string]string, indexTime int64) []byte {
	from := Index{HashSize: x.HashSize}
	names := slices.Sorted(maps.Keys(objects))
	for _, name := range names {
		for _, e := range x.Lookup(name) {
			e.Object = objects[name]
			from.Entries = append(from.Entries, e)
		}
	}
	return x.With(from, names, indexTime).Encode()
}

// With returns x with the entries that from has for the sorted names. The new entries get no stat data. indexTime is
// when x was written: an entry that is as new as x is marked so that git reads its file again.
func (x Index) With(from Index, names []string, indexTime int64) Index {
	out := Index{HashSize: max(x.HashSize, from.HashSize), packed: x.packed, resolved: map[string]resolved{}}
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
			clear(e.stat[:4*statMode]) // it describes the sandbox's file; gitrepo's Refreshed fills in the real one's
			clear(e.stat[4*(statMode+1):])
			out.Entries = append(out.Entries, e)
		}
	}
	out.Sort()
	return out
}

// Replacing is With for an index that is only compared, and is never given to git as the user's.
func (x Index) Replacing(from Index, names []string) Index { return x.With(from, names, math.MaxInt64) }

// NewEntry returns an entry without stat data. object is the raw name.
func NewEntry(name string, mode fsx.Mode, object string) Entry {
	e := Entry{Name: name, Object: object}
	binary.BigEndian.PutUint32(e.stat[4*statMode:], uint32(mode))
	return e
}

// IsSparse reports whether some entry stands for a whole directory.
func (x Index) IsSparse() bool {
	return slices.ContainsFunc(x.Entries, func(e Entry) bool { return e.Mode().IsDir() })
}

// TakeFlags copies the flags assume-valid and skip-worktree to x from the same paths in from. The entries of a commit
// need that to match those of a sparse checkout.
func (x Index) TakeFlags(from Index) {
	for i := range x.Entries {
		if same := from.Lookup(x.Entries[i].Name); len(same) == 1 {
			x.Entries[i].flags = same[0].flags & assumeValid
			x.Entries[i].extended = same[0].extended & skipWorktree
		}
	}
}

// Stage returns which side of a conflict the entry is; 0 if it is merged.
func (e Entry) Stage() int {
	const stageShift = 12
	return int(e.flags & stageMask >> stageShift)
}

// IsIntended reports whether the entry only says that the file will be added, as after git add -N.
func (e Entry) IsIntended() bool { return e.extended&intentToAdd != 0 }

// SkipsWorktree reports whether a sparse checkout leaves the file out.
func (e Entry) SkipsWorktree() bool { return e.extended&skipWorktree != 0 }

// Hex returns the name of the entry's object as git prints it.
func (e Entry) Hex() string { return hex.EncodeToString([]byte(e.Object)) }

// Same reports whether two lists of entries stage the same, whatever their stat data.
func Same(a, b []Entry) bool { return slices.EqualFunc(a, b, sameMeaning) }

// IsPlainFile reports whether the entries of one path are one regular file with no flags.
func IsPlainFile(entries []Entry) bool {
	return len(entries) == 1 && entries[0].Plain() && entries[0].Mode().IsRegular()
}

// ObjectsOf returns the hex names of the objects that entries need in their own repository.
func ObjectsOf(entries []Entry) (objects []string) {
	for _, e := range entries {
		if e.Mode() != SubmoduleMode && !e.IsIntended() {
			objects = append(objects, e.Hex())
		}
	}
	return objects
}

// Edited returns x with other entries at some paths. Like Replacing, it is for an index that is only compared.
func (x Index) Edited(edits map[string][]Entry) Index {
	names := slices.Sorted(maps.Keys(edits))
	var from Index
	for _, name := range names {
		from.Entries = append(from.Entries, edits[name]...)
	}
	return x.Replacing(from, names)
}
