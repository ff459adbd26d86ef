package index

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"maps"
	"slices"
	"strings"
)

// The format is in gitformat-index(5). go-git reads neither SHA-256 nor split and sparse indexes, and git itself must
// not run in a task's repository.

// Parse reads an index of either hash size. A split index keeps most entries in a second file, which sibling reads by
// name. If sibling is nil, a split index is an error.
func Parse(data []byte, sibling func(name string) ([]byte, error)) (Index, error) {
	if len(data) == 0 {
		return Index{}, nil
	}
	for _, size := range []int{sha1.Size, sha256.Size} {
		x, link, ok := parseAs(data, size)
		if ok && len(link) >= size && len(bytes.Trim(link[:size], "\x00")) > 0 {
			if sibling == nil {
				continue
			}
			sharedData, err := sibling("sharedindex." + hex.EncodeToString(link[:size]))
			shared, _, readable := parseAs(sharedData, size)
			if err != nil || !readable {
				continue
			}
			x, ok = unsplit(shared, x, link[size:])
		}
		if ok && x.IsSound() {
			return x, nil
		}
	}
	return Index{}, errFormat
}

// IsSound reports whether the entries are in order, and none leads out of the working tree or into a git directory. Git
// checks a path when it adds an entry, but not when it checks an entry out.
func (x Index) IsSound() bool {
	for _, e := range x.Entries {
		name := e.Name
		if e.Mode().IsDir() {
			name = strings.TrimSuffix(name, "/")
		}
		for part := range strings.SplitSeq(name, "/") {
			if part == "" || part == "." || part == ".." || strings.EqualFold(part, ".git") {
				return false
			}
		}
	}
	return slices.IsSortedFunc(x.Entries, compareEntries)
}

// reader takes bytes from the front, and gives zeros once it has run out.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n int) (b []byte) {
	if n < 0 || n > len(r.data) {
		r.data = nil
		r.short = true
		return make([]byte, 64)
	}
	b = r.data[:n]
	r.data = r.data[n:]
	return b
}

// terminated takes a string and the NUL that ends it.
func (r *reader) terminated() string {
	s := string(r.take(bytes.IndexByte(r.data, 0)))
	r.take(1)
	return s
}

func (r *reader) uint16() uint16 { return binary.BigEndian.Uint16(r.take(2)) }
func (r *reader) uint32() int    { return int(binary.BigEndian.Uint32(r.take(4))) }

func parseAs(data []byte, hashSize int) (x Index, link []byte, ok bool) {
	r := &reader{data: data[:max(len(data)-hashSize, 0)]}
	magic := string(r.take(4))
	version := r.uint32()
	count := r.uint32()
	if magic != "DIRC" || version < 2 || version > 4 || count > len(data)/60 {
		return x, nil, false
	}
	x = Index{Entries: make([]Entry, count), HashSize: hashSize, packed: version == 4}
	previous := ""
	room := nameGrowth * len(data)
	for i := range x.Entries {
		e := &x.Entries[i]
		nameLength := r.entry(e, hashSize, x.packed, previous)
		previous = e.Name
		room -= len(e.Name)
		if r.short || room < 0 || min(len(e.Name), nameMask) != nameLength {
			return x, nil, false
		}
	}
	for len(r.data) > 0 {
		name := string(r.take(4))
		size := r.uint32()
		body := r.take(size)
		switch {
		case name == "link":
			link = body
		case name == "TREE":
			x.trees = string(body)
		case name == "REUC":
			x.resolved, ok = parseResolved(body, hashSize)
			if !ok {
				return x, nil, false
			}
		case (name[0] < 'A' || name[0] > 'Z') && name != "sdir":
			return x, nil, false // an extension that a reader must understand
		}
	}
	return x, link, !r.short
}

// entry reads one entry into e, and returns the length that its flags claim for its name.
// A packed name starts with part of the previous one.
func (r *reader) entry(e *Entry, hashSize int, packed bool, previous string) (nameLength int) {
	before := len(r.data)
	e.stat = [40]byte(r.take(40))
	e.Object = string(r.take(hashSize))
	flags := r.uint16()
	e.flags = flags & flagsKept
	if flags&flagExtended != 0 {
		e.extended = r.uint16()
	}
	if packed {
		drop := r.dropCount()
		e.Name = previous[:max(len(previous)-drop, 0)]
	}
	e.Name += r.terminated()
	if !packed {
		r.take((8 - (before-len(r.data))%8) % 8) // more NULs, up to a multiple of 8
	}
	return int(flags & nameMask)
}

// dropCount reads how many bytes a packed name drops from the previous one.
func (r *reader) dropCount() int {
	c := r.take(1)[0]
	drop := int(c & 0x7f)
	for c&0x80 != 0 && drop < 1<<20 {
		c = r.take(1)[0]
		drop = (drop+1)<<7 | int(c&0x7f)
	}
	return drop
}

// unsplit lays a split index over its shared half.
func unsplit(shared, own Index, bitmaps []byte) (_ Index, ok bool) {
	r := &reader{data: bitmaps}
	deleted := r.bitmap(len(shared.Entries))
	replaced := r.bitmap(len(shared.Entries))
	whole := Index{HashSize: own.HashSize, packed: own.packed, resolved: own.resolved, trees: own.trees}
	for i, e := range shared.Entries {
		if replaced[i] && len(own.Entries) > 0 {
			own.Entries[0].Name = e.Name
			e = own.Entries[0]
			own.Entries = own.Entries[1:]
		}
		if !deleted[i] {
			whole.Entries = append(whole.Entries, e)
		}
	}
	whole.Entries = append(whole.Entries, own.Entries...)
	whole.Sort()
	return whole, !r.short || len(bitmaps) == 0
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

// Encode returns the index as a file, without the caches that git rebuilds by itself.
func (x Index) Encode() []byte {
	version, sparse := x.format()
	previous := ""
	b := binary.BigEndian.AppendUint32([]byte("DIRC"), version)
	b = binary.BigEndian.AppendUint32(b, uint32(len(x.Entries)))
	for _, e := range x.Entries {
		start := len(b)
		flags := e.flags | uint16(min(len(e.Name), nameMask))
		b = append(b, e.stat[:]...)
		b = append(b, e.Object...)
		if e.extended == 0 {
			b = binary.BigEndian.AppendUint16(b, flags)
		} else {
			b = binary.BigEndian.AppendUint16(b, flags|flagExtended)
			b = binary.BigEndian.AppendUint16(b, e.extended)
		}
		if x.packed {
			b = appendPacked(b, previous, e.Name)
			previous = e.Name
		} else {
			b = append(b, e.Name...)
			b = append(b, make([]byte, 8-(len(b)-start)%8)...)
		}
	}
	var records []byte
	for _, name := range slices.Sorted(maps.Keys(x.resolved)) {
		records = append(records, x.resolved[name].record...)
	}
	if len(records) > 0 {
		b = binary.BigEndian.AppendUint32(append(b, "REUC"...), uint32(len(records)))
		b = append(b, records...)
	}
	if sparse {
		b = append(b, "sdir\x00\x00\x00\x00"...)
	}
	return withChecksum(b, x.HashSize)
}

func withChecksum(body []byte, hashSize int) []byte {
	hash := sha1.New()
	if hashSize == sha256.Size {
		hash = sha256.New()
	}
	hash.Write(body)
	return hash.Sum(body)
}

// ForCopies returns an index file whose stat data describes copies of the working files, so that git need not read the
// copies. copyOf gives the inode and ctime of an entry's copy, if the entry describes the original. The caches in the
// file stay. ForCopies returns nil if it changes nothing.
func ForCopies(data []byte, copyOf func(Entry) (inode uint64, ctime int64, isCopy bool)) []byte {
	x, err := Parse(data, nil)
	if err != nil || len(x.Entries) == 0 {
		return nil // git reads each file once, then
	}
	const header = 12
	body := slices.Clone(data[:len(data)-x.HashSize])
	r := &reader{data: body[header:]}
	isChanged := false
	previous := ""
	for _, e := range x.Entries {
		stat := r.data
		r.entry(&Entry{}, x.HashSize, x.packed, previous)
		previous = e.Name
		if inode, ctime, isCopy := copyOf(e); isCopy {
			binary.BigEndian.PutUint32(stat[4*statCtime:], uint32(ctime/1e9))
			binary.BigEndian.PutUint32(stat[4*(statCtime+1):], uint32(ctime%1e9))
			binary.BigEndian.PutUint32(stat[4*statIno:], uint32(inode))
			isChanged = true
		}
	}
	if !isChanged {
		return nil
	}
	return withChecksum(body, x.HashSize)
}

// format returns the version of the file format that the entries need, and whether any is a sparse directory.
func (x Index) format() (version uint32, sparse bool) {
	version = 2
	for _, e := range x.Entries {
		sparse = sparse || e.Mode().IsDir()
		if e.extended != 0 {
			version = 3
		}
	}
	if x.packed {
		version = 4
	}
	return version, sparse
}

// appendPacked writes name as the number of bytes to drop from previous, and those to add.
func appendPacked(b []byte, previous, name string) []byte {
	shared := 0
	for shared < min(len(previous), len(name)) && previous[shared] == name[shared] {
		shared++
	}
	drop := len(previous) - shared
	start := len(b)
	b = append(b, byte(drop&0x7f))
	for drop > 0x7f {
		drop = drop>>7 - 1
		b = slices.Insert(b, start, byte(drop&0x7f|0x80))
	}
	return append(append(b, name[shared:]...), 0)
}

// HasChecksum reports whether data ends in the hash of the rest, or in the zeros that index.skipHash puts there.
// A file that git is still writing does not.
func HasChecksum(data []byte) bool {
	for _, hash := range []hash.Hash{sha1.New(), sha256.New()} {
		end := max(len(data)-hash.Size(), 0)
		hash.Write(data[:end])
		if bytes.Equal(data[end:], hash.Sum(nil)) || bytes.Equal(data[end:], make([]byte, hash.Size())) {
			return true
		}
	}
	return false
}

// MayBeSplit is a quick test that is true of every split index, and of few others. It looks for the name of the "link"
// extension, followed by a size under 16 MiB.
func MayBeSplit(data []byte) bool { return bytes.Contains(data, []byte("link\x00")) }
