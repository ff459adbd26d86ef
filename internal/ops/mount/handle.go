package mount

import (
	"context"
	"io"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/ops/union"
)

// handle is one open file description. It reads from its node's draft while the node has one, and otherwise from
// reader.
type handle struct {
	node    *node
	reader  *union.Reader // nil if the node had a draft when it was opened
	writes  bool
	appends bool
	read    version // the version that reader had when it was opened, if the kernel may keep its pages
}

func (n *node) newHandle(reader *union.Reader, writes bool) *handle {
	n.opened++
	if writes {
		n.writers++
	}
	return &handle{node: n, reader: reader, writes: writes}
}

func (n *node) Open(ctx context.Context, flags uint32) (open fs.FileHandle, reply uint32, _ syscall.Errno) {
	onlyReads := flags&(syscall.O_ACCMODE|syscall.O_TRUNC) == syscall.O_RDONLY
	errno := n.fs.serve(ctx, func() (err error) {
		if err := n.checkBeforeOpen(); err != nil {
			return err
		}
		if onlyReads {
			open, reply, err = n.openToRead()
		} else {
			open, err = n.openToWrite(flags)
		}
		return err
	})
	if errno == 0 && onlyReads {
		n.fs.settle(nil) // so that a program never reads with an old size, and git status starts from the truth
	}
	return open, reply, errno
}

// checkBeforeOpen makes the check that a lookup would have made, if the kernel has kept the node's name instead. It
// fails with ESTALE if the name has another file now, or none. The kernel then looks the name up again.
func (n *node) checkBeforeOpen() error {
	if !n.isNameKept {
		return nil
	}
	path, err := n.path()
	if err != nil {
		return err
	}
	st, err := n.fs.stat(n, path)
	if err != nil && err != syscall.ENOENT {
		return err
	}
	n.tellSelf(st)
	if !n.standsFor(st) {
		return syscall.ESTALE
	}
	return nil
}

func (n *node) openToRead() (_ fs.FileHandle, reply uint32, _ error) {
	if n.draft != nil {
		return n.newHandle(nil, false), fuse.FOPEN_NOFLUSH, nil
	}
	path, err := n.path()
	if err != nil {
		return nil, 0, err
	}
	reader, err := n.fs.tree.OpenFile(path)
	if err != nil {
		return nil, 0, err
	}
	h := n.newHandle(reader, false)
	if n.keepsPages(h) {
		return h, fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE, nil
	}
	return h, fuse.FOPEN_NOFLUSH, nil
}

func (n *node) openToWrite(flags uint32) (fs.FileHandle, error) {
	truncates := flags&syscall.O_TRUNC != 0
	err := n.beginDraft(truncates)
	if err == nil && truncates {
		err = n.draft.truncate(0)
	}
	if err != nil {
		n.dropIdleDraft()
		return nil, err
	}
	open := n.newHandle(nil, true)
	open.appends = flags&syscall.O_APPEND != 0
	return open, nil
}

func (n *node) Create(
	ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut,
) (inode *fs.Inode, open fs.FileHandle, _ uint32, _ syscall.Errno) {
	errno := n.fs.serve(ctx, func() error {
		child, err := n.create(ctx, name, fsx.Regular|fsx.Mode(mode).Perm())
		if err != nil {
			return err
		}
		inode = &child.Inode
		created := child.newHandle(nil, true)
		created.appends = flags&syscall.O_APPEND != 0
		open = created
		describe(fsx.Stat{Mode: child.draft.Mode, Mtime: child.draft.Mtime, Ctime: child.draft.Mtime}, &out.Attr)
		return nil
	})
	return inode, open, 0, errno
}

func (n *node) create(ctx context.Context, name string, mode fsx.Mode) (*node, error) {
	tree := n.fs.tree
	path, err := n.pathOf(name)
	if err != nil {
		return nil, err
	}
	if tree.WouldGuard(path, mode) {
		return nil, syscall.EROFS
	}
	// For a moment, the kernel may remember a directory that has gone, or take a name that has a file for free. ESTALE
	// makes the kernel look the names up again.
	dir, err := tree.Stat(fsx.Parent(path))
	if err != nil {
		return nil, err
	}
	if st, _ := tree.Peek(path); st.Exists() || !dir.IsDir() {
		return nil, syscall.ESTALE
	}
	d, err := n.fs.newDraft(mode, time.Now().UnixNano())
	if err != nil {
		return nil, err
	}
	if tree.Running() {
		// The task must see the new file at once, since the file may be a lock.
		if err := tree.Write(path, d.Content, true); err != nil {
			d.delete()
			return nil, err
		}
	} else {
		d.unsaved = true
		d.isNew = true
		layout := n.fs.tree.Layout()
		d.isLock = layout.KindAt(path) == gitdir.Fleeting || layout.IsTable(path) && fsx.Base(path) != "tables.list"
	}
	// The inode is persistent, so that the draft of a lock file stays even if the kernel forgets the inode.
	n.fs.nodes++
	child := &node{fs: n.fs}
	n.NewPersistentInode(ctx, child, fs.StableAttr{Mode: fuse.S_IFREG, Ino: ownInodes + n.fs.nodes})
	child.setDraft(d)
	n.AddChild(name, &child.Inode, true) // as in lookUp
	n.changed(name)
	return child, nil
}

func (h *handle) Read(_ context.Context, data []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	count := 0
	errno := h.node.fs.locked(func() (err error) {
		if h.node.draft != nil {
			h.node.renewDraft() // no getattr comes before the read of a mapped page
			count, err = h.node.draft.file.ReadAt(data, offset)
		} else {
			count, err = h.reader.ReadAt(data, offset)
		}
		if err == io.EOF {
			return nil
		}
		return err
	})
	return fuse.ReadResultData(data[:count]), errno
}

func (h *handle) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	// The kernel writes a page through any handle of the file, even one that appends.
	caller, _ := fuse.FromContext(ctx)
	appends := h.appends && caller.Pid != fromMapping
	count := 0
	errno := h.node.fs.locked(func() (err error) {
		h.node.renewDraft()
		if appends {
			count, err = h.node.draft.append(data)
		} else {
			h.node.draft.touch()
			count, err = h.node.draft.file.WriteAt(data, offset)
		}
		return err
	})
	return uint32(count), errno
}

// Flush saves the draft when a program closes the file. close(2) returns its error.
func (h *handle) Flush(context.Context) syscall.Errno {
	if !h.writes {
		return 0
	}
	return h.node.fs.locked(h.node.save)
}

// Fsync saves the draft, and makes the workspace durable. It is a method of the node, and not of a handle, so that it
// works on a directory too.
func (n *node) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	return n.fs.locked(func() error {
		if err := n.save(); err != nil || n.draft != nil && n.draft.isLock {
			return err
		}
		return n.fs.tree.Sync()
	})
}

func (h *handle) Release(context.Context) syscall.Errno {
	n := h.node
	return n.fs.locked(func() (err error) {
		if h.reader != nil {
			h.reader.Close()
		}
		if h.read.mode.Exists() && h.read == n.pages.version {
			n.pages.isClean = true
		}
		if h.writes {
			err = n.save() // what was written through a mapping comes after the last close
			n.writers--
		}
		n.opened--
		n.dropIdleDraft()
		return err
	})
}
