package overlay

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"sort"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// A large layer has a file named blocks, which divides the manifest into runs of entries that can be read by
// themselves. The file is only a cache: if it is missing, torn or for another manifest, the manifest is read whole.
//
// For example, the manifest of 30,000 installed files has 469 blocks. To find one path, a Lookup searches the blocks'
// first paths, reads the one block of 64 entries that can hold the path, and checks that block's CRC.

// blocksMagic is the first line of that file. The manifest's hash follows, then the fields of each block as varints and
// strings, and last the CRC-32 of all that.
const blocksMagic = "ws blocks 1\n"

const (
	blockLength = 64              // entries
	largeLayer  = 4 * blockLength // a layer with no more entries than this is always read whole
)

// block is a run of consecutive entries of a manifest.
type block struct {
	first        string // the path of the first entry
	count        int64  // of the entries
	offset, size int64  // in the manifest
	sum          uint32 // the CRC-32 of those bytes
	marks        int64  // blockHasGit and blockHasMarked
}

// The marks of a block, as they are stored.
const (
	blockHasGit    = 1 // isOfGit accepts one of the entries
	blockHasMarked = 2 // one of the entries has the flag Marked
)

func blockMarksOf(e *Entry) (marks int64) {
	if isOfGit(e) {
		marks |= blockHasGit
	}
	if e.Flags&Marked != 0 {
		marks |= blockHasMarked
	}
	return marks
}

func isOfGit(e *Entry) bool {
	return e.IsGitPart() || strings.HasSuffix(e.Path, "/.git") || strings.Contains(e.Path, "/.git/")
}

// addToBlocks returns blocks with one more entry, whose bytes in the manifest are encoded and start at offset.
func addToBlocks(blocks []block, e *Entry, offset int64, encoded []byte) []block {
	if len(blocks) == 0 || blocks[len(blocks)-1].count == blockLength {
		blocks = append(blocks, block{first: e.Path, offset: offset})
	}
	last := &blocks[len(blocks)-1]
	last.count++
	last.size += int64(len(encoded))
	last.sum = crc32.Update(last.sum, crc32.IEEETable, encoded)
	last.marks |= blockMarksOf(e)
	return blocks
}

func (s Store) writeBlocks(l Layer, blocks []block) error {
	data := appendString([]byte(blocksMagic), l.Manifest)
	for _, b := range blocks {
		data = appendString(data, b.first)
		for _, n := range []int64{b.count, b.offset, b.size, int64(b.sum), b.marks} {
			data = binary.AppendVarint(data, n)
		}
	}
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return fsx.WriteFile(s.manifests(), s.Path(l.ID)+"/blocks", data, false)
}

// readBlocks returns the blocks of a layer's manifest, or nil if the manifest must be read whole.
func (s Store) readBlocks(l Layer) (blocks []block) {
	if l.Entries <= largeLayer || s.hasMoved(l.ID) {
		return nil
	}
	data, _ := fsx.ReadFile(s.manifests(), s.Path(l.ID)+"/blocks")
	start := appendString([]byte(blocksMagic), l.Manifest)
	end := len(data) - crc32.Size
	if end <= len(start) || !bytes.HasPrefix(data, start) {
		return nil
	}
	if binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil
	}
	blocks = make([]block, 0, l.Entries/blockLength+1)
	for d := (decoder{data: data[len(start):end]}); len(d.data) > 0 && !d.broken; {
		blocks = append(blocks, block{d.string(), d.number(), d.number(), d.number(), uint32(d.number()), d.number()})
	}
	last := blocks[len(blocks)-1]
	if st, _ := s.manifests().Lstat(s.Path(l.ID) + "/manifest"); st.Size != last.offset+last.size {
		return nil // reading the manifest whole reports the damage
	}
	return blocks
}

// readBlock returns the entries of one block of a layer's manifest.
func (s Store) readBlock(l Layer, b block) ([]Entry, error) {
	path := s.Path(l.ID) + "/manifest"
	data := make([]byte, b.size)
	file, err := s.manifests().Open(path, unix.O_RDONLY)
	if err == nil {
		defer file.Close()
		_, err = file.ReadAt(data, b.offset)
	}
	if err != nil && err != io.EOF && !vanished(err) {
		return nil, err
	}
	if crc32.ChecksumIEEE(data) == b.sum {
		if entries, whole := decodeEntries(data, b.count, s.Dir); whole {
			return entries, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", path, ErrDamaged)
}

// table is a sorted list of entries, whose blocks are read when they are first needed. It has at least one block.
type table struct {
	blocks  []block
	entries []func() []Entry // for each block; a block that can't be read has no entries
}

// tableOf returns the table of entries that are in memory already.
func tableOf(entries []Entry) table {
	var only block
	for i := range entries {
		only.marks |= blockMarksOf(&entries[i])
	}
	return table{[]block{only}, []func() []Entry{func() []Entry { return entries }}}
}

// tableOn returns a table that calls read at most once for each block.
func tableOn(blocks []block, read func(block) []Entry) table {
	t := table{blocks: blocks, entries: make([]func() []Entry, len(blocks))}
	for i := range blocks {
		t.entries[i] = sync.OnceValue(func() []Entry { return read(blocks[i]) })
	}
	return t
}

// blockFor returns the number of the block that has the entry for path, or would have it.
func (t table) blockFor(path string) int {
	return sort.Search(len(t.blocks)-1, func(i int) bool { return fsx.Compare(t.blocks[i+1].first, path) > 0 })
}

func (t table) find(path string) *Entry { return Find(t.entries[t.blockFor(path)](), path) }

// from returns some consecutive entries, starting with the first whose path does not sort before path. The result is
// empty if there is no such entry.
func (t table) from(path string) []Entry {
	for i := t.blockFor(path); i < len(t.blocks); i++ {
		entries := t.entries[i]()
		if at := search(entries, path); at < len(entries) {
			return entries[at:]
		}
	}
	return nil
}

// beneath returns the entries that are below dir. It looks only in the blocks that have all of marks.
func (t table) beneath(dir string, marks int64) (entries []Entry) {
	for i, last := t.blockFor(dir), t.blockFor(pastTree(dir)); i <= last; i++ {
		if t.blocks[i].marks&marks == marks {
			entries = append(entries, Beneath(t.entries[i](), dir)...)
		}
	}
	return entries
}

// pastPath returns a name that sorts directly after path, and so before all that is beneath path.
func pastPath(path string) string { return path + "/" }

// pastTree returns a name that sorts directly after all that is beneath dir.
func pastTree(dir string) string { return dir + "\x00" }
