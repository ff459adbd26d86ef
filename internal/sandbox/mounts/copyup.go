//go:build linux

package mounts

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// copyUpIfLower copies up the directory at path if a lower layer has it, since an overlay that was mounted without
// privileges refuses to rename such a directory. If the copy fails, the rename fails as it would have anyway.
func (v *View) copyUpIfLower(path string) {
	// Only the name is taken from the caller. It is looked up again from the
	// overlay's root, so nothing outside an overlay can be touched.
	for _, m := range slices.Backward(v.overlays) {
		if fsx.Within(path, m.path) {
			if rel := "." + fsx.Rest(path, m.path); rel != "." && m.isLower(rel) && fsx.Probe(path).IsDir() {
				v.copyingUp.Lock()
				_ = m.copyUp(rel, v.notes)
				v.copyingUp.Unlock()
			}
			return
		}
	}
}

// IsLinkedLower reports whether only a lower layer has a regular file at path, and path is not the file's only name.
func (v *View) IsLinkedLower(path string) bool {
	if !v.IsOnlyLower(path) {
		return false
	}
	st := fsx.Probe(path)
	return st.IsRegular() && st.Links > 1
}

// CopyUpIfLinked copies up the file at path if IsLinkedLower holds. It reports whether it has.
func (v *View) CopyUpIfLinked(path string) bool {
	m, rel, found := v.overlayAbove(path)
	if !found || !v.IsLinkedLower(path) {
		return false
	}
	v.copyingUp.Lock()
	defer v.copyingUp.Unlock()
	if copyUpsStopped.Load() {
		return false
	}
	fd, err := unix.Openat2(m.root, rel, &unix.OpenHow{
		Flags:   unix.O_WRONLY | unix.O_NONBLOCK | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
}

// isLower reports whether a lower layer has a directory at rel that no opaque directory of the upper layer hides.
func (m mounted) isLower(rel string) bool {
	for dir := rel; dir != "."; dir = dir[:strings.LastIndexByte(dir, '/')] {
		if upper, err := rawfd.OpenDir(m.upper, dir); err == nil {
			n, _ := unix.Fgetxattr(upper, "user.overlay.opaque", nil)
			unix.Close(upper)
			if n > 0 {
				return false
			}
		}
	}
	return slices.ContainsFunc(m.lowers, func(layer int) bool {
		var st unix.Stat_t
		return unix.Fstatat(layer, rel, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && fsx.Mode(st.Mode).IsDir()
	})
}

// copyUp hard-links the tree at rel into a spare directory, which makes the kernel copy each file up. Only when all of
// that has worked does it put the spare in the original's place.
func (m mounted) copyUp(rel string, notes int) error {
	cut := strings.LastIndexByte(rel, '/')
	parent, err := rawfd.OpenDir(m.root, rel[:cut])
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	name := rel[cut+1:]
	spare := ".ws-lift-" + rand.Text()[:8]
	note, err := m.noteCopyUp(notes, rel, spare)
	if err != nil {
		return err
	}
	defer note.remove()
	err = linkTree(parent, name, parent, spare)
	if err == nil {
		err = note.advance(spareIsWhole)
	}
	if err != nil {
		return errors.Join(err, removeTree(parent, spare, false))
	}
	err = removeTree(parent, name, true)
	if err == nil {
		return unix.Renameat(parent, spare, parent, name)
	}
	// Somebody is writing there, or the disk is full. Put back what has gone.
	if restoreErr := linkTree(parent, spare, parent, name); restoreErr != nil {
		return err
	}
	if noteErr := note.advance(originalIsWhole); noteErr != nil {
		return err
	}
	return errors.Join(err, removeTree(parent, spare, false))
}

func linkTree(fromDir int, from string, toDir int, to string) error {
	if copyUpsStopped.Load() {
		return unix.ECANCELED
	}
	source, err := rawfd.OpenDir(fromDir, from)
	if err == unix.ENOTDIR || err == unix.ELOOP {
		err = unix.Linkat(fromDir, from, toDir, to, 0)
		if err == unix.EEXIST {
			return nil
		}
		return err
	}
	if err != nil {
		return err
	}
	defer unix.Close(source)
	var st unix.Stat_t
	if err := unix.Fstat(source, &st); err != nil {
		return err
	}
	if err := unix.Mkdirat(toDir, to, 0o700); err != nil && err != unix.EEXIST {
		return err
	}
	target, err := rawfd.OpenDir(toDir, to)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	names, err := fsx.Names(source)
	for i := 0; err == nil && i < len(names); i++ {
		err = linkTree(source, names[i], target, names[i])
	}
	if err != nil {
		return err
	}
	xattrs := fsx.Portable(fsx.Borrow(source).Xattrs())
	return fsx.Borrow(target).SetAttrs(fsx.Attrs{
		Mode:   fsx.Mode(st.Mode),
		UID:    int(st.Uid),
		GID:    int(st.Gid),
		Mtime:  st.Mtim.Nano(),
		Xattrs: xattrs,
	})
}

// removeTree deletes a tree. With onlyLinked, it stops at a file that has no second name, since another process must
// have made that file after the tree was linked.
func removeTree(parent int, name string, onlyLinked bool) error {
	if copyUpsStopped.Load() {
		return unix.ECANCELED
	}
	dir, err := rawfd.OpenDir(parent, name)
	if err == unix.ENOTDIR || err == unix.ELOOP {
		var st unix.Stat_t
		if onlyLinked && (unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Nlink < 2) {
			return unix.EBUSY
		}
		return unix.Unlinkat(parent, name, 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	names, err := fsx.Names(dir)
	for i := 0; err == nil && i < len(names); i++ {
		err = removeTree(dir, names[i], onlyLinked)
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}
