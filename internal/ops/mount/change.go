package mount

import (
	"cmp"
	"context"
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ws/ws/internal/base/fsx"
)

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, fsx.Dir|fsx.Mode(mode).Perm(), "", out)
}

func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, fsx.Link|0o777, n.fs.storedTarget(target), out)
}

func (n *node) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, fsx.Mode(mode), "", out)
}

// Link fails as it does on any filesystem without hard links, so that programs copy or rename instead.
func (n *node) Link(context.Context, fs.InodeEmbedder, string, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (n *node) make(
	ctx context.Context, name string, mode fsx.Mode, target string, out *fuse.EntryOut,
) (child *fs.Inode, _ syscall.Errno) {
	errno := n.fs.serve(ctx, func() error {
		path, err := n.pathOf(name)
		switch {
		case err != nil:
			return err
		case n.fs.announcer.isHerald(ctx):
			child, err = n.lookUpMade(ctx, name, mode, out)
			return err
		case !mode.IsDir() && !mode.IsLink() && mode.Type() != syscall.S_IFIFO:
			return syscall.EPERM // a layer keeps no socket or device
		}
		if err := n.fs.tree.Make(path, mode, target); err != nil {
			return err
		}
		n.RmChild(name) // forget the node of an earlier file that was deleted from outside
		n.changed(name)
		child, err = n.lookUpMade(ctx, name, mode, out)
		return err
	})
	return child, errno
}

// lookUpMade is lookUp for the reply to a request that makes a file with the given mode.
func (n *node) lookUpMade(ctx context.Context, name string, mode fsx.Mode, out *fuse.EntryOut) (*fs.Inode, error) {
	child, err := n.lookUp(ctx, name, out)
	if err == nil && child.Mode() != uint32(mode.Type()) {
		return nil, syscall.EEXIST // it was replaced from outside just now
	}
	return child, err
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno { return n.Unlink(ctx, name) }

func (n *node) Unlink(ctx context.Context, name string) syscall.Errno {
	return n.fs.serve(ctx, func() error {
		path, err := n.pathOf(name)
		if err != nil {
			return err
		}
		child := nodeOf(n.GetChild(name))
		if n.fs.announcer.isHerald(ctx) {
			if child == nil || !child.isGhost {
				return syscall.EPERM // the file is back
			}
			return nil
		}
		if child != nil && len(child.unsavedFiles()) > 0 {
			return syscall.ENOTEMPTY
		}
		if !child.isOnlyDraft() {
			err = n.fs.tree.Remove(path)
		}
		if err == nil {
			child.forgetName()
			n.RmChild(name) // go-fuse does that only once the lock is released, too late for settle
			n.changed(name)
		}
		return err
	})
}

func (n *node) Rename(
	ctx context.Context, name string, dir fs.InodeEmbedder, newName string, flags uint32,
) syscall.Errno {
	if flags&^fsx.NoReplace != 0 {
		return syscall.EINVAL
	}
	return n.fs.serve(ctx, func() error {
		newDir := dir.(*node)
		from, err := n.pathOf(name)
		if err != nil {
			return err
		}
		to, err := newDir.pathOf(newName)
		if err != nil {
			return err
		}
		replaced := nodeOf(newDir.GetChild(newName))
		if replaced != nil && len(replaced.unsavedFiles()) > 0 {
			return syscall.ENOTEMPTY
		}
		moved := nodeOf(n.GetChild(name))
		switch {
		case moved.isOnlyDraft() && moved.draft.isLock && n.fs.tree.Layout().IsTable(to):
			err = newDir.renameAmongTables(moved, to)
		case moved.isOnlyDraft() && n.fs.tree.IsGitConfig(to):
			err = moved.saveTracking()
		case moved.isOnlyDraft():
			err = moved.saveAs(to, flags != 0)
		default:
			err = n.fs.tree.Rename(from, to, flags != 0)
		}
		if err == nil {
			replaced.forgetName()
			n.changed(name)
			newDir.changed(newName)
		}
		return err
	})
}

func (n *node) Setattr(ctx context.Context, open fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	uid, setsUser := in.GetUID()
	gid, setsGroup := in.GetGID()
	if setsUser && int(uid) != os.Geteuid() || setsGroup && int(gid) != os.Getegid() {
		return syscall.EPERM
	}
	var mode fsx.Mode
	permissions, setsMode := in.GetMode()
	if setsMode {
		mode = fsx.Mode(n.Mode() | permissions)
	}
	var mtime int64
	instant, setsTime := in.GetMTime()
	if setsTime {
		mtime = cmp.Or(instant.UnixNano(), 1) // 0 would leave the time unchanged
	}
	return n.fs.serve(ctx, func() error {
		if n.fs.announcer.isHerald(ctx) {
			return n.getattr(open, out, false)
		}
		n.changedSelf()
		size, setsSize := in.GetSize()
		if setsSize {
			if err := n.truncate(int64(size)); err != nil {
				return err
			}
		}
		if err := n.setAttrs(mode, mtime); err != nil {
			return err
		}
		return n.getattr(open, out, false)
	})
}

// setAttrs sets a file's mode and modification time. A value of 0 leaves that attribute unchanged.
func (n *node) setAttrs(mode fsx.Mode, mtime int64) error {
	if mode == 0 && mtime == 0 {
		return nil
	}
	d := n.draft
	if d == nil || !d.unsaved && !d.nameless {
		path, err := n.path()
		if err != nil {
			return err
		}
		if err := n.fs.tree.SetAttrs(path, mode, mtime); err != nil {
			return err
		}
	}
	if d != nil {
		d.Mode = cmp.Or(mode, d.Mode)
		d.Mtime = cmp.Or(mtime, d.Mtime)
	}
	return nil
}

func (n *node) truncate(size int64) error {
	if n.writers > 0 {
		return n.draft.truncate(size)
	}
	// With no file open, no close will come to save it.
	if err := n.beginDraft(size == 0); err != nil {
		return err
	}
	defer n.dropIdleDraft()
	if err := n.draft.truncate(size); err != nil {
		return err
	}
	return n.save()
}
