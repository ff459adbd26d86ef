package mount

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// The kernel's cached listing of a directory can be dropped while a program is reading it. The program then gets the
// rest from the server, starting at the offset that it has reached. So a name keeps its offset for as long as the name
// exists. If offsets were positions in the present listing, rm -r would skip names.

const (
	dots         = 2 // the offsets that "." and ".." take
	unknownInode = 0xffffffff
)

// openDir is an open directory.
type openDir struct {
	node     *node
	entries  []fuse.DirEntry // sorted by offset; nil until the first read
	offset   uint64          // that of the entry which was read last
	listings uint64          // node.listings as of when entries were read
}

func (n *node) OpendirHandle(ctx context.Context, _ uint32) (_ fs.FileHandle, flags uint32, _ syscall.Errno) {
	if errno := n.fs.serve(ctx, n.fs.tree.Refresh); errno != 0 {
		return nil, 0, errno
	}
	n.fs.settle(nil)
	errno := n.fs.locked(func() error {
		path, err := n.path()
		if err == nil && n.fs.tree.Watch(path) {
			flags = fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE
		}
		return err
	})
	return &openDir{node: n}, flags, errno
}

// list returns the entries of the directory n, which is at path, and notes them as told.
func (n *node) list(path string) ([]fuse.DirEntry, error) {
	if err := n.fs.tree.Refresh(); err != nil {
		return nil, err
	}
	n.fs.tree.Watch(path)
	children, err := n.fs.tree.List(path)
	if err != nil {
		return nil, err
	}
	entries := []fuse.DirEntry{
		{Name: ".", Mode: fuse.S_IFDIR, Ino: n.StableAttr().Ino, Off: 1},
		{Name: "..", Mode: fuse.S_IFDIR, Ino: unknownInode, Off: dots},
	}
	listed := make(map[string]bool, len(children))
	for _, child := range slices.Concat(n.unsavedFiles(), children) {
		if listed[child.Name] {
			continue
		}
		listed[child.Name] = true
		n.tell(child.Name, child.Stat)
		entry := fuse.DirEntry{Name: child.Name, Mode: uint32(child.Mode), Ino: child.Ino, Off: n.offsetOf(child.Name)}
		entries = append(entries, entry)
	}
	for name := range n.told {
		if !listed[name] {
			n.checkName(name)
		}
	}
	n.isListed = true
	slices.SortFunc(entries, func(a, b fuse.DirEntry) int { return cmp.Compare(a.Off, b.Off) })
	return entries, nil
}

func (n *node) offsetOf(name string) uint64 {
	if n.offsets[name] == 0 {
		if n.offsets == nil {
			n.offsets = map[string]uint64{}
		}
		n.lastOffset++
		n.offsets[name] = dots + n.lastOffset
	}
	return n.offsets[name]
}

func (d *openDir) Readdirent(context.Context) (*fuse.DirEntry, syscall.Errno) {
	if d.entries == nil {
		if errno := d.node.fs.locked(d.read); errno != 0 {
			return nil, errno
		}
	}
	next, _ := slices.BinarySearchFunc(d.entries, d.offset+1, func(e fuse.DirEntry, offset uint64) int {
		return cmp.Compare(e.Off, offset)
	})
	if next == len(d.entries) {
		return nil, 0
	}
	entry := d.entries[next]
	d.offset = entry.Off
	return &entry, 0
}

func (d *openDir) read() error {
	path, err := d.node.path()
	if err != nil {
		return syscall.ENOENT // as for any directory that has been deleted while it was open
	}
	d.entries, err = d.node.list(path)
	d.listings = d.node.listings
	return err
}

func (d *openDir) Seekdir(ctx context.Context, offset uint64) syscall.Errno {
	d.offset = offset
	if offset == 0 { // as after rewinddir(3), which must show the directory as it is now
		d.Releasedir(ctx, 0)
		d.entries = nil
	}
	return 0
}

// Releasedir drops the kernel's listing if this handle may have added entries to it that were out of date.
func (d *openDir) Releasedir(context.Context, uint32) {
	if d.entries == nil {
		return
	}
	d.node.fs.locked(func() error {
		if d.listings != d.node.listings {
			d.node.fs.queue(correction{slot: slot{dir: d.node}, listing: true})
		}
		return nil
	})
}
