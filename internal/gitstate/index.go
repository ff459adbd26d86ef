//go:build linux

package gitstate

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/fsx"
)

// The format is in gitformat-index(5). The libraries read neither SHA-256 nor
// split and sparse indexes, and git can't be trusted with a task's repository.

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
}

const (
	flagExtended = 0x4000
	flagsKept    = 0xb000
	nameMask     = 0x0fff
	intentToAdd  = 0x2000
)

var errIndex = errors.New("not an index that ws can read")

func (e IndexEntry) field(n int) uint32 { return binary.BigEndian.Uint32(e.stat[4*n:]) }

// Mode is the staged mode: a file, a link, a submodule, or a sparse directory.
func (e IndexEntry) Mode() fsx.Mode { return fsx.Mode(e.field(6)) }

// Size is the working file's size when it was last staged or refreshed.
func (e IndexEntry) Size() int64 { return int64(e.field(9)) }

// Plain reports whether the entry is merged, checked out and really staged.
func (e IndexEntry) Plain() bool { return e.flags == 0 && e.extended == 0 }

// Assumed reports whether git has been told not to look at the working file.
func (e IndexEntry) Assumed() bool { return e.flags&0x8000 != 0 || e.extended&0x4000 != 0 }

// Describes reports whether a working file is provably the staged content, in
// an index that was written at indexTime.
func (e IndexEntry) Describes(st fsx.Stat, indexTime int64) bool {
	return e.Plain() && e.time(0) == st.Ctime && e.time(2) == st.Mtime && e.field(5) == uint32(st.Ino) &&
		e.Size() == st.Size && st.Mtime < indexTime
}

func (e IndexEntry) time(n int) int64 { return int64(e.field(n))*1e9 + int64(e.field(n+1)) }

func sameMeaning(a, b IndexEntry) bool {
	return a.Name == b.Name && a.Object == b.Object && a.Mode() == b.Mode() && a.flags == b.flags && a.extended == b.extended
}

// Lookup returns the entries for a path: one, or one for each side of a conflict.
func (x Index) Lookup(name string) []IndexEntry {
	start, _ := slices.BinarySearchFunc(x.Entries, name, func(e IndexEntry, name string) int { return cmp.Compare(e.Name, name) })
	end := start
	for end < len(x.Entries) && x.Entries[end].Name == name {
		end++
	}
	return x.Entries[start:end]
}

// Holds reports whether a path, or anything beneath it, is tracked.
func (x Index) Holds(name string) bool {
	at, _ := slices.BinarySearchFunc(x.Entries, name+"/", func(e IndexEntry, name string) int { return cmp.Compare(e.Name, name) })
	return len(x.Lookup(name)) > 0 || at < len(x.Entries) && fsx.Beneath(x.Entries[at].Name, name)
}

// around returns the paths that are staged above or beneath name.
func (x Index) around(name string) (others []string) {
	for end, c := range name {
		if c == '/' && len(x.Lookup(name[:end])) > 0 {
			others = append(others, name[:end])
		}
	}
	at, _ := slices.BinarySearchFunc(x.Entries, name+"/", func(e IndexEntry, name string) int { return cmp.Compare(e.Name, name) })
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

// parseIndex reads an index of either hash size. sibling reads the shared half of a split one.
func parseIndex(data []byte, sibling func(name string) ([]byte, error)) (Index, error) {
	if len(data) == 0 {
		return Index{}, nil
	}
	for _, size := range []int{sha1.Size, sha256.Size} {
		x, link, ok := parseIndexAs(data, size)
		if !ok {
			continue
		} else if len(link) < size || len(bytes.Trim(link[:size], "\x00")) == 0 {
			return x, nil
		}
		data, err := sibling("sharedindex." + hex.EncodeToString(link[:size]))
		if shared, _, ok := parseIndexAs(data, size); ok && err == nil {
			return unsplit(shared, x, link[size:])
		}
	}
	return Index{}, errIndex
}

// reader takes bytes from the front, and gives zeros once it has run out.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n int) (b []byte) {
	if n < 0 || n > len(r.data) {
		r.data, r.short = nil, true
		return make([]byte, 64)
	}
	b, r.data = r.data[:n], r.data[n:]
	return b
}

func (r *reader) uint16() uint16 { return binary.BigEndian.Uint16(r.take(2)) }
func (r *reader) uint32() int    { return int(binary.BigEndian.Uint32(r.take(4))) }

func parseIndexAs(data []byte, hashSize int) (x Index, link []byte, ok bool) {
	r := &reader{data: data[:max(len(data)-hashSize, 0)]}
	magic, version, count := string(r.take(4)), r.uint32(), r.uint32()
	if magic != "DIRC" || version < 2 || version > 4 || count > len(data)/60 {
		return x, nil, false
	}
	x = Index{make([]IndexEntry, count), hashSize, version == 4}
	previous := ""
	for i := range x.Entries {
		e, before := &x.Entries[i], len(r.data)
		e.stat, e.Object = [40]byte(r.take(40)), string(r.take(hashSize))
		flags := r.uint16()
		if e.flags = flags & flagsKept; flags&flagExtended != 0 {
			e.extended = r.uint16()
		}
		if version == 4 {
			c := r.take(1)[0]
			drop := int(c & 0x7f)
			for c&0x80 != 0 && drop < 1<<20 {
				c = r.take(1)[0]
				drop = (drop+1)<<7 | int(c&0x7f)
			}
			e.Name = previous[:max(len(previous)-drop, 0)]
		}
		e.Name += string(r.take(bytes.IndexByte(r.data, 0)))
		if previous = e.Name; version == 4 {
			r.take(1)
		} else {
			r.take(8 - (before-len(r.data))%8)
		}
		if r.short || min(len(e.Name), nameMask) != int(flags&nameMask) {
			return x, nil, false
		}
	}
	for len(r.data) > 0 {
		name, body := string(r.take(4)), r.take(r.uint32())
		if name == "link" {
			link = body
		} else if (name[0] < 'A' || name[0] > 'Z') && name != "sdir" {
			return x, nil, false // an extension that a reader must understand
		}
	}
	return x, link, !r.short
}

// unsplit lays a split index over its shared half.
func unsplit(shared, own Index, bitmaps []byte) (Index, error) {
	r := &reader{data: bitmaps}
	deleted, replaced := r.bitmap(len(shared.Entries)), r.bitmap(len(shared.Entries))
	whole := Index{hashSize: own.hashSize, packed: own.packed}
	for i, e := range shared.Entries {
		if replaced[i] && len(own.Entries) > 0 {
			own.Entries[0].Name = e.Name
			e, own.Entries = own.Entries[0], own.Entries[1:]
		}
		if !deleted[i] {
			whole.Entries = append(whole.Entries, e)
		}
	}
	whole.Entries = append(whole.Entries, own.Entries...)
	whole.sort()
	if r.short && len(bitmaps) > 0 {
		return whole, errIndex
	}
	return whole, nil
}

// bitmap reads the first n bits of an EWAH bitmap.
func (r *reader) bitmap(n int) []bool {
	r.uint32()
	words := &reader{data: r.take(8 * r.uint32())}
	r.uint32()
	bits := make([]bool, 0, n+64)
	add := func(word uint64) {
		for bit := 0; bit < 64 && len(bits) < n; bit++ {
			bits = append(bits, word>>bit&1 != 0)
		}
	}
	for len(words.data) > 0 {
		marker := binary.BigEndian.Uint64(words.take(8))
		for run := uint32(marker >> 1); run > 0 && len(bits) < n; run-- {
			add(-(marker & 1))
		}
		for literals := marker >> 33; literals > 0 && !words.short; literals-- {
			add(binary.BigEndian.Uint64(words.take(8)))
		}
	}
	return bits[:n]
}

func (x Index) sort() {
	slices.SortStableFunc(x.Entries, func(a, b IndexEntry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.flags&0x3000, b.flags&0x3000))
	})
}

// encode writes the entries, without the caches that git rebuilds by itself.
func (x Index) encode() []byte {
	version, sparse := uint32(2), false
	for _, e := range x.Entries {
		if sparse = sparse || e.Mode().IsDir(); e.extended != 0 {
			version = 3
		}
	}
	if x.packed {
		version = 4
	}
	previous := ""
	b := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte("DIRC"), version), uint32(len(x.Entries)))
	for _, e := range x.Entries {
		start, flags := len(b), e.flags|uint16(min(len(e.Name), nameMask))
		if b = append(append(b, e.stat[:]...), e.Object...); e.extended == 0 {
			b = binary.BigEndian.AppendUint16(b, flags)
		} else {
			b = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(b, flags|flagExtended), e.extended)
		}
		if x.packed {
			b, previous = appendPacked(b, previous, e.Name), e.Name
		} else {
			b = append(b, e.Name...)
			b = append(b, make([]byte, 8-(len(b)-start)%8)...)
		}
	}
	if sparse {
		b = append(b, "sdir\x00\x00\x00\x00"...)
	}
	hash := sha1.New()
	if x.hashSize == sha256.Size {
		hash = sha256.New()
	}
	hash.Write(b)
	return hash.Sum(b)
}

// appendPacked writes name as the number of bytes to drop from previous, and those to add.
func appendPacked(b []byte, previous, name string) []byte {
	shared := 0
	for shared < min(len(previous), len(name)) && previous[shared] == name[shared] {
		shared++
	}
	drop, start := len(previous)-shared, len(b)
	for b = append(b, byte(drop&0x7f)); drop > 0x7f; {
		drop = drop>>7 - 1
		b = slices.Insert(b, start, byte(drop&0x7f|0x80))
	}
	return append(append(b, name[shared:]...), 0)
}

// Differences lists the paths whose entries differ.
func Differences(a, b Index) (names []string) {
	x, y := a.Entries, b.Entries
	for len(x)+len(y) > 0 {
		switch {
		case len(x) > 0 && len(y) > 0 && sameMeaning(x[0], y[0]):
			x, y = x[1:], y[1:]
		case len(y) == 0 || len(x) > 0 && x[0].Name <= y[0].Name:
			names, x = append(names, x[0].Name), x[1:]
		default:
			names, y = append(names, y[0].Name), y[1:]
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
	out := Index{hashSize: max(x.hashSize, from.hashSize), packed: x.packed}
	for _, e := range x.Entries {
		if _, taken := slices.BinarySearch(names, e.Name); !taken {
			if e.time(2) >= indexTime {
				clear(e.stat[36:]) // as git does: in a newer index it would pass for clean unseen
			}
			out.Entries = append(out.Entries, e)
		}
	}
	for _, name := range names {
		for _, e := range from.Lookup(name) {
			clear(e.stat[:24]) // it describes the sandbox's file
			clear(e.stat[28:])
			out.Entries = append(out.Entries, e)
		}
	}
	out.sort()
	return out
}
