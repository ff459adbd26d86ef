package ground

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// inventory holds the metadata of the real files that a full copy was made from, so that later changes can be found
// without reading any file. The directories are sorted, and the project's own directory comes first.
type inventory []inventoryDir

type inventoryDir struct {
	rel      string // "" for the project's own directory; otherwise it starts with a slash
	original stamp  // its ctime is 0 if the full copy lacks one of the directory's entries
	rows     []row  // sorted by name
}

// row describes one entry of a directory.
type row struct {
	name     string
	original stamp
	// isShared means that the full copy holds a hard link to the original, so a write to either shows in both.
	isShared bool
	// inode and ctime are those of the copy. Source.Fit puts them in git's index.
	inode uint64
	ctime int64
}

// stamp is the metadata that tells one version of a real file from any other.
type stamp struct {
	mode               fsx.Mode
	inode              uint64
	size, mtime, ctime int64
}

func stampOf(st fsx.Stat) stamp { return stamp{st.Mode, st.Ino, st.Size, st.Mtime, st.Ctime} }

func stampOfVersion(v overlay.Version) stamp { return stamp{v.Mode, v.Ino, v.Size, v.Mtime, v.Ctime} }

func (s stamp) stat() fsx.Stat {
	return fsx.Stat{Ino: s.inode, Size: s.size, Mtime: s.mtime, Ctime: s.ctime}
}

func (s stamp) is(other stamp) bool {
	return s.mode == other.mode && s.inode == other.inode && s.ctime == other.ctime && s.mtime == other.mtime
}

// holds reports whether the full copy still matches the real entry that st describes. For a directory only the mode is
// compared, since its entries have rows of their own.
func (r *row) holds(st fsx.Stat) bool {
	switch {
	case st.IsDir():
		return r.original.mode == st.Mode
	case r.isShared:
		return r.original.inode == st.Ino
	}
	return r.original.is(stampOf(st))
}

// find returns the row for a path that is relative to the project, and starts with a slash; nil if there is none.
func (inv inventory) find(rel string) *row {
	cut := strings.LastIndexByte(rel, '/')
	d := inv.findDir(rel[:cut])
	if d == nil {
		return nil
	}
	return d.find(rel[cut+1:])
}

func (inv inventory) findDir(rel string) *inventoryDir {
	at, found := slices.BinarySearchFunc(inv, rel, func(d inventoryDir, rel string) int {
		return fsx.Compare(d.rel, rel)
	})
	if !found {
		return nil
	}
	return &inv[at]
}

func (d *inventoryDir) find(name string) *row {
	byName := func(r row, name string) int { return cmp.Compare(r.name, name) }
	at, found := slices.BinarySearchFunc(d.rows, name, byName)
	if !found {
		return nil
	}
	return &d.rows[at]
}

func (inv inventory) files() (count int) {
	for i := range inv {
		count += len(inv[i].rows)
	}
	return count
}

// An inventory is stored beside the files of its full copy, in the file "listing". A row is eight numbers and a name,
// whose length is the last number. Each directory is a row that has its number of entries in the place of the copy's
// inode, followed by the rows of those entries. Every start of a run reads the file, so the numbers have a fixed size.
const rowSize = 8 * 8

// sharedBit is set in the stored mode of a row that isShared.
const sharedBit = 1 << 32

func inventoryFile(layers overlay.Store, fullCopy overlay.Layer) string {
	return layers.Path(fullCopy.ID) + "/listing"
}

func (inv inventory) encode() (b []byte) {
	for _, d := range inv {
		b = row{name: d.rel, original: d.original, inode: uint64(len(d.rows))}.appendTo(b)
		for _, r := range d.rows {
			b = r.appendTo(b)
		}
	}
	return b
}

func (r row) appendTo(b []byte) []byte {
	o := r.original
	mode := int64(o.mode)
	if r.isShared {
		mode |= sharedBit
	}
	numbers := []int64{mode, int64(o.inode), o.size, o.mtime, o.ctime, int64(r.inode), r.ctime, int64(len(r.name))}
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, uint64(n))
	}
	return append(b, r.name...)
}

func readInventory(layers overlay.Store, fullCopy overlay.Layer) (inv inventory, _ error) {
	data, err := fsx.ReadFile(fsx.Disk, inventoryFile(layers, fullCopy))
	if err != nil {
		return nil, err
	}
	for len(data) > 0 {
		var header row
		data = header.decode(data)
		if data == nil || header.inode > uint64(len(data)/rowSize) {
			return nil, overlay.ErrDamaged
		}
		d := inventoryDir{rel: header.name, original: header.original, rows: make([]row, header.inode)}
		for i := range d.rows {
			data = d.rows[i].decode(data)
		}
		inv = append(inv, d)
	}
	if data == nil || len(inv) == 0 {
		return nil, overlay.ErrDamaged
	}
	return inv, nil
}

// decode reads a row from the front of data, and returns the rest. It returns nil if data is cut short.
func (r *row) decode(data []byte) []byte {
	if len(data) < rowSize {
		return nil
	}
	n := func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) }
	if n(7) < 0 || n(7) > int64(len(data)-rowSize) {
		return nil
	}
	end := rowSize + n(7)
	r.name = string(data[rowSize:end])
	r.original = stamp{fsx.Mode(n(0)), uint64(n(1)), n(2), n(3), n(4)}
	r.isShared = n(0)&sharedBit != 0
	r.inode = uint64(n(5))
	r.ctime = n(6)
	return data[end:]
}
