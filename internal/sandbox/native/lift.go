//go:build linux

package native

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// A rootless overlay refuses to rename a directory that a lower layer has. So
// renames are reported to init, which first rebuilds such a directory in the
// upper layer, with the same content. The call then goes on unchanged: whether
// it is allowed, and what it does, is still up to the kernel.

// prepareRename lifts what a process is about to rename, if it needs it. On any
// failure the rename just fails as it would have.
func (v *view) prepareRename(path string) {
	// Only the name is taken from the caller. It is looked up again from the
	// overlay's root, so nothing outside an overlay can be touched.
	for _, m := range slices.Backward(v.overlays) {
		if fsx.Within(path, m.path) {
			if rel := "." + fsx.Rest(path, m.path); rel != "." && m.isLower(rel) && fsx.Probe(path).IsDir() {
				v.lifting.Lock()
				_ = m.lift(rel, v.notes)
				v.lifting.Unlock()
			}
			return
		}
	}
}

func openBeneath(dir int, rel string) (int, error) {
	return unix.Openat2(dir, rel, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
}

func (m mounted) isLower(rel string) bool {
	for dir := rel; dir != "."; dir = dir[:strings.LastIndexByte(dir, '/')] {
		if upper, err := openBeneath(m.upper, dir); err == nil {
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

// lift hard-links a tree into a new directory, which copies it up, and only
// when all of that has worked puts the new directory in the old one's place.
func (m mounted) lift(rel string, notes int) error {
	cut := strings.LastIndexByte(rel, '/')
	parent, err := openBeneath(m.root, rel[:cut])
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	name := rel[cut+1:]
	spare := ".ws-lift-" + rand.Text()[:8]
	note, err := m.noteLift(notes, rel, spare)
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
	if liftsStopped.Load() {
		return unix.ECANCELED
	}
	source, err := openBeneath(fromDir, from)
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
	target, err := openBeneath(toDir, to)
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

// removeTree with onlyLinked stops at a file that has no other name, which
// another process must have just made.
func removeTree(parent int, name string, onlyLinked bool) error {
	if liftsStopped.Load() {
		return unix.ECANCELED
	}
	dir, err := openBeneath(parent, name)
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
