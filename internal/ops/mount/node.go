package mount

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ws/ws/internal/base/fsx"
)

// node is a file or directory as the kernel knows it. go-fuse keeps track of its name, through renames too.
// The exported methods of node and handle implement go-fuse's interfaces, one for each kind of request.
type node struct {
	fs.Inode
	fs      *filesystem
	backing uint64 // the inode number of the underlying file when the node was made
	draft   *draft // nil unless it has been opened for writing
	opened  int    // the number of open handles
	writers int    // the number of those handles that can write
	isGhost bool   // it stands for a file that has gone; see announce.go

	// What the kernel keeps; see cache.go and listing.go.
	isNameKept bool // the latest lookup let the kernel keep the node's name
	pages      pages
	told       map[string]told   // for each name in the directory
	absent     int               // the number of those with keepsAbsence
	isListed   bool              // told has all of the directory's names
	listings   uint64            // the number of times that the listing has changed
	offsets    map[string]uint64 // each name's place in the listing
	lastOffset uint64
}

// path returns the node's path in the tree. For a node that has been deleted or replaced it returns ESTALE, which makes
// the kernel look the name up again.
func (n *node) path() (string, error) {
	if n.IsRoot() {
		return n.fs.tree.Root(), nil
	}
	name, parent := n.Parent()
	if parent == nil {
		return "", syscall.ESTALE
	}
	return nodeOf(parent).pathOf(name)
}

func (n *node) pathOf(name string) (string, error) {
	dir, err := n.path()
	return n.fs.tree.Child(dir, name), err
}

// nodeOf returns the node of an inode, or nil if inode is nil.
func nodeOf(inode *fs.Inode) *node {
	if inode == nil {
		return nil
	}
	return inode.Operations().(*node)
}

// ownInodes is the first of the inode numbers that the mount makes up. No real file has a number so high.
const ownInodes = 1 << 62

// newChild makes a node for a file with the metadata st. A file keeps its real inode number, so that git finds its
// index entry unchanged and need not read the file.
func (n *node) newChild(ctx context.Context, st fsx.Stat) *node {
	n.fs.nodes++
	id := fs.StableAttr{Mode: uint32(st.Type()), Ino: st.Ino, Gen: n.fs.nodes}
	if st.IsDir() || st.Ino <= 1 {
		id.Ino = ownInodes + n.fs.nodes
	}
	child := &node{fs: n.fs, backing: st.Ino}
	n.NewInode(ctx, child, id)
	return child
}

// stat returns the metadata of the file at path, taking any unsaved draft into account. n is the file's node, or nil if
// it has none.
func (f *filesystem) stat(n *node, path string) (fsx.Stat, error) {
	if err := f.refreshFor(n); err != nil {
		return fsx.Stat{}, err
	}
	return f.peek(n, path)
}

// refreshFor brings the tree up to date, unless the answer about n will come from its draft.
func (f *filesystem) refreshFor(n *node) error {
	if n.isUnsaved() {
		return nil
	}
	return f.tree.Refresh()
}

// peek is stat in the tree as it was last loaded.
func (f *filesystem) peek(n *node, path string) (fsx.Stat, error) {
	if n.isUnsaved() {
		return n.draft.stat()
	}
	st, err := f.tree.Peek(path)
	switch {
	case err != nil:
		return st, err
	case !st.Exists():
		return st, syscall.ENOENT
	case st.IsRegular() && n != nil && n.writers > 0 && !f.tree.IsReadOnly(path):
		err = n.reloadDraft(path, st)
	}
	return st, err
}

func describe(st fsx.Stat, out *fuse.Attr) {
	mtime := time.Unix(0, st.Mtime)
	ctime := time.Unix(0, st.Ctime)
	out.Mode = uint32(st.Mode)
	out.Size = uint64(st.Size)
	out.Blocks = uint64(st.Used / 512)
	out.Nlink = 1 // for a directory, that means that its subdirectories are not counted
	out.Owner = fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
	out.SetTimes(&mtime, &mtime, &ctime)
}

// lookUp returns the node for a name in the directory n. It makes a new node if another file has taken the name.
func (n *node) lookUp(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, error) {
	path, err := n.pathOf(name)
	if err != nil {
		return nil, err
	}
	child := nodeOf(n.GetChild(name))
	st, isWatched, err := n.fs.watchedStat(child, path)
	if err == syscall.ENOENT && isWatched && n.tellAbsent(name) {
		out.SetEntryTimeout(untilCorrected)
	}
	if err != nil {
		return nil, err
	}
	n.tellPresent(name)
	n.tell(name, st)
	if child == nil || !child.standsFor(st) {
		child = n.newChild(ctx, st)
	}
	n.AddChild(name, &child.Inode, true) // go-fuse does that only once the lock is released, too late for settle
	describe(st, &out.Attr)
	lifetime := child.lifetime(path, st, isWatched)
	out.SetEntryTimeout(lifetime)
	out.SetAttrTimeout(lifetime)
	child.isNameKept = lifetime == untilCorrected
	return &child.Inode, nil
}

func (n *node) standsFor(st fsx.Stat) bool {
	isWritten := n.writers > 0 || n.isUnsaved()
	isSame := st.IsDir() || isWritten || n.draft == nil && n.backing == st.Ino
	return isSame && n.Mode() == uint32(st.Type()) && !n.isGhost
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (child *fs.Inode, _ syscall.Errno) {
	errno := n.fs.serve(ctx, func() (err error) {
		var isHandled bool
		child, isHandled, err = n.fs.announcer.pretend(ctx, n, name, out)
		if !isHandled {
			child, err = n.lookUp(ctx, name, out)
		}
		return err
	})
	return child, errno
}

func (n *node) Getattr(ctx context.Context, open fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.fs.serve(ctx, func() error { return n.getattr(open, out, n.isNameKept && n.opened == 0) })
}

// getattr describes the node's file. mayRefuse means that the kernel can look the name up again if another file has
// taken it.
func (n *node) getattr(open fs.FileHandle, out *fuse.AttrOut, mayRefuse bool) error {
	var st fsx.Stat
	isWatched := false
	path, err := n.path()
	if err != nil && n.IsDir() { // it has been deleted, and is still open
		describe(fsx.Stat{Mode: fsx.Dir | 0o700}, &out.Attr)
		return nil
	}
	if err == nil {
		st, isWatched, err = n.fs.watchedStat(n, path)
	}
	if err == nil {
		n.tellSelf(st)
		out.SetTimeout(n.lifetime(path, st, isWatched))
	}
	if err == nil && !n.standsFor(st) || err == syscall.ENOENT && mayRefuse && !n.IsDir() {
		err = syscall.ESTALE
	}
	// An open file outlives its name.
	h, isOpen := open.(*handle)
	switch {
	case err != nil && n.draft != nil:
		st, err = n.draft.stat()
	case err != nil && isOpen && h.reader != nil:
		st, err = h.reader.Stat()
	case err == syscall.ESTALE && n.Mode() == uint32(st.Type()) && !mayRefuse:
		err = nil // it was replaced since the kernel looked it up
	}
	describe(st, &out.Attr)
	return err
}

func (n *node) Readlink(ctx context.Context) (target []byte, _ syscall.Errno) {
	errno := n.fs.serve(ctx, func() error {
		path, err := n.path()
		if err != nil {
			return err
		}
		link, err := n.fs.tree.Readlink(path)
		if err == nil {
			link, err = n.fs.shownTarget(ctx, path, link)
		}
		target = []byte(link)
		return err
	})
	return target, errno
}

// unsavedFiles returns the directory's files that have unsaved drafts, and that the tree may not have yet.
func (n *node) unsavedFiles() (files []fsx.Child) {
	for child := range n.fs.drafts {
		name, parent := child.Parent()
		if parent == &n.Inode && child.draft.unsaved {
			st, _ := child.draft.stat() // the mode is right even after an error
			files = append(files, fsx.Child{Name: name, Stat: st})
		}
	}
	return files
}

func (n *node) Statfs(ctx context.Context, out *fuse.StatfsOut) syscall.Errno {
	return n.fs.serve(ctx, func() error {
		var space syscall.Statfs_t
		err := n.fs.tree.Space(&space)
		out.FromStatfsT(&space)
		return err
	})
}
