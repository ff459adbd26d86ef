package crashfs

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// FS is a filesystem in memory. It implements fsx.FS.
type FS struct {
	// NoRenameFlags makes Rename refuse the flags of renameat2(2), as NFS does.
	NoRenameFlags bool
	// Before is called before each operation, if it is set. If it returns an error, the operation fails with that
	// error.
	Before func(Op) error

	mu      sync.Mutex
	nodes   []*node  // by inode number
	pending []change // changes to directories that are not stored yet, oldest first
	clock   int64
}

const root = 1

var uid, gid = uint32(os.Geteuid()), uint32(os.Getegid())

// New returns a filesystem with an empty root.
func New() *FS {
	f := &FS{nodes: []*node{nil}}
	f.newNode(fsx.Dir|0o755, 1)
	return f
}

// Mount makes path the root of a new, empty volume.
func (f *FS) Mount(path string) error {
	if err := f.Make(path, fsx.Dir, "", 0); err != nil {
		return err
	}
	n := f.find(path)
	n.volume = n.ino
	f.store(func(change) bool { return true })
	return nil
}

// find returns nil if nothing is at path.
func (f *FS) find(path string) *node {
	n := f.nodes[root]
	for name := range strings.SplitSeq(path[1:], "/") {
		if name != "" && n != nil {
			n = f.nodes[n.entries[name]]
		}
	}
	return n
}

// parent returns the parent directory of a path that is to be changed, and the node at the path, if there is one.
func (f *FS) parent(path string) (dir, child *node, _ error) {
	child = f.nodes[root]
	for name := range strings.SplitSeq(path[1:], "/") {
		switch dir = child; {
		case dir == nil:
			return nil, nil, unix.ENOENT
		case !dir.meta().mode.IsDir():
			return nil, nil, unix.ENOTDIR
		case dir.meta().mode&0o100 == 0:
			return nil, nil, unix.EACCES
		}
		child = f.nodes[dir.entries[name]]
	}
	return dir, child, nil
}

// do runs one operation, unless Before fails it.
func (f *FS) do(op Op, body func() error) (err error) {
	if f.Before != nil {
		err = f.Before(op)
	}
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		err = body()
	}
	if err != nil {
		return &fs.PathError{Op: op.Name, Path: op.Path, Err: err}
	}
	return nil
}

// on is like do, for an operation on a path that must exist.
func (f *FS) on(op Op, body func(*node) error) error {
	return f.do(op, func() error {
		if n := f.find(op.Path); n != nil {
			return body(n)
		}
		return unix.ENOENT
	})
}

// Lstat implements fsx.FS.
func (f *FS) Lstat(path string) (st fsx.Stat, err error) {
	err = f.do(Op{"stat", path, false}, func() error {
		if n := f.find(path); n != nil {
			st = n.stat()
		}
		return nil
	})
	return st, err
}

// ReadDir implements fsx.FS.
func (f *FS) ReadDir(path string) (names []string, err error) {
	err = f.on(Op{"list", path, false}, func(n *node) error {
		if !n.meta().mode.IsDir() {
			return unix.ENOTDIR
		}
		names = slices.Sorted(maps.Keys(n.entries))
		return nil
	})
	return names, err
}

// Open implements fsx.FS.
func (f *FS) Open(path string, flags int) (fsx.File, error) {
	var n *node
	err := f.do(Op{"open", path, flags&(unix.O_CREAT|unix.O_TRUNC) != 0}, func() (err error) {
		switch n = f.find(path); {
		case flags&unix.O_CREAT != 0 && (n == nil || flags&unix.O_EXCL != 0):
			n, err = f.create(path, fsx.Regular|0o600)
		case n == nil:
			return unix.ENOENT
		case n.meta().mode.IsLink() && flags&fsx.PathOnly == 0:
			return unix.ELOOP
		case flags&unix.O_ACCMODE != unix.O_RDONLY && !n.writable():
			return unix.EACCES
		case flags&unix.O_TRUNC != 0:
			f.setContent(n, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &file{f, n, path}, nil
}

func (f *FS) create(path string, mode fsx.Mode) (*node, error) {
	dir, child, err := f.parent(path)
	switch {
	case err != nil:
		return nil, err
	case child != nil:
		return nil, unix.EEXIST
	case !dir.writable():
		return nil, unix.EACCES
	}
	n := f.newNode(mode, dir.volume)
	f.change(change{edits: []edit{{name{dir.ino, fsx.Base(path)}, n.ino}}})
	return n, nil
}

// Make implements fsx.FS. It keeps a link's target as the link's content, so that a test can read the target by opening
// the link with fsx.PathOnly.
func (f *FS) Make(path string, mode fsx.Mode, link string, _ uint64) error {
	return f.do(Op{"create", path, true}, func() error {
		perm := fsx.Mode(0o600)
		if mode.IsDir() {
			perm = 0o700
		} else if mode.IsLink() {
			perm = 0o777
		}
		n, err := f.create(path, mode.Type()|perm)
		if err == nil {
			n.contents = [][]byte{[]byte(link)}
		}
		return err
	})
}

// Rename implements fsx.FS.
func (f *FS) Rename(from, to string, flags uint) error {
	return f.do(Op{"move", to, true}, func() error {
		fromDir, moved, err := f.parent(from)
		if err != nil {
			return err
		}
		toDir, there, err := f.parent(to)
		swap := flags == fsx.Exchange
		// A directory that changes parent has its ".." rewritten.
		stuck := func(n *node) bool { return fromDir != toDir && n.meta().mode.IsDir() && !n.writable() }
		switch {
		case err != nil:
			return err
		case fromDir.volume != toDir.volume:
			return unix.EXDEV
		case moved == nil || swap && there == nil:
			return unix.ENOENT
		case flags == fsx.NoReplace && there != nil:
			return unix.EEXIST
		case !fromDir.writable() || !toDir.writable() || stuck(moved) || swap && stuck(there):
			return unix.EACCES
		case flags != 0 && f.NoRenameFlags:
			return unix.EINVAL
		case !swap && there != nil && len(there.entries) > 0:
			return unix.ENOTEMPTY
		}
		left := uint64(0)
		if swap {
			left = there.ino
		}
		f.change(change{edits: []edit{
			{name{fromDir.ino, fsx.Base(from)}, left}, {name{toDir.ino, fsx.Base(to)}, moved.ino},
		}})
		return nil
	})
}

// Remove implements fsx.FS.
func (f *FS) Remove(path string) error {
	return f.do(Op{"remove", path, true}, func() error {
		dir, child, err := f.parent(path)
		switch {
		case err != nil:
			return err
		case child == nil:
			return unix.ENOENT
		case !dir.writable():
			return unix.EACCES
		case len(child.entries) > 0:
			return unix.ENOTEMPTY
		}
		f.change(change{edits: []edit{{name{dir.ino, fsx.Base(path)}, 0}}, removed: child.ino})
		return nil
	})
}

// Chmod implements fsx.FS.
func (f *FS) Chmod(path string, mode fsx.Mode) error {
	return f.on(Op{"chmod", path, true}, func(n *node) error {
		_, _, err := f.parent(path)
		if err == nil {
			n.setMeta(func(m *meta) { m.mode = m.mode.Type() | mode.Perm() })
		}
		return err
	})
}

// SyncAll implements fsx.FS.
func (f *FS) SyncAll(path string) error {
	return f.on(Op{"syncfs", path, true}, func(at *node) error {
		for _, n := range f.nodes[root:] {
			if n.volume == at.volume {
				n.sync()
			}
		}
		f.store(func(c change) bool { return f.nodes[c.edits[0].dir].volume == at.volume })
		return nil
	})
}
