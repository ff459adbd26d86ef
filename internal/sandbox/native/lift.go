//go:build linux

package native

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

// A rootless overlay refuses to rename a directory that a lower layer has. So
// renames are reported to init, which first rebuilds such a directory in the
// upper layer, with the same content. The call then goes on unchanged: whether
// it is allowed, and what it does, is still up to the kernel.

// notification is struct seccomp_notif.
type notification struct {
	id         uint64
	pid, flags uint32
	number     int32
	arch       uint32
	address    uint64
	args       [6]uint64
}

// verdict is struct seccomp_notif_resp.
type verdict struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

func (v *view) serveRenames(listener int) {
	runtime.LockOSThread()
	// Where the kernel has it, this hands the CPU straight over and back.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV,
			uintptr(unsafe.Pointer(&n)))
		if errno != 0 {
			continue // the caller was interrupted or has died
		}
		if n.number == unix.SYS_RENAMEAT || n.number == unix.SYS_RENAMEAT2 {
			v.prepareRename(int(n.pid), int32(n.args[0]), n.args[1])
		} else {
			v.prepareRename(int(n.pid), unix.AT_FDCWD, n.args[0]) // rename(2) takes no directory
		}
		if n.number == unix.SYS_RENAMEAT2 && n.args[4]&unix.RENAME_EXCHANGE != 0 {
			v.prepareRename(int(n.pid), int32(n.args[2]), n.args[3])
		}
		answer := verdict{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND,
			uintptr(unsafe.Pointer(&answer)))
	}
}

// prepareRename lifts what a process is about to rename, if it needs it. On any
// failure the rename just fails as it would have.
func (v *view) prepareRename(pid int, dirfd int32, address uint64) {
	var buffer [unix.PathMax]byte
	name := readName(pid, address, &buffer)
	if len(name) == 0 {
		return
	}
	from := fmt.Sprintf("/proc/%d/fd/%d/", pid, dirfd)
	if name[0] == '/' {
		from = ""
	} else if dirfd == unix.AT_FDCWD {
		from = fmt.Sprintf("/proc/%d/cwd/", pid)
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open(from+strings.TrimRight(string(name), "/"), flags, 0)
	if err != nil {
		return
	}
	path, err := os.Readlink(fsx.FdPath(dir))
	unix.Close(dir)
	if err != nil {
		return
	}
	// Only the name is taken from the caller. It is looked up again from the
	// overlay's root, so nothing outside an overlay can be touched.
	for _, m := range slices.Backward(v.overlays) {
		if fsx.Within(path, m.path) {
			if rel := "." + path[len(m.path):]; rel != "." && m.isLower(rel) {
				v.lifting.Lock()
				_ = m.lift(rel, v.notes)
				v.lifting.Unlock()
			}
			return
		}
	}
}

// readName reads a C string from another process into buffer. It returns nil if it can't read it whole.
func readName(pid int, address uint64, buffer *[unix.PathMax]byte) []byte {
	// In two parts, since the name may end just before a page that isn't mapped.
	const page = 4096
	first := min(len(buffer), page-int(address%page))
	local := []unix.Iovec{{Base: &buffer[0], Len: unix.PathMax}}
	remote := []unix.RemoteIovec{
		{Base: uintptr(address), Len: first},
		{Base: uintptr(address) + uintptr(first), Len: len(buffer) - first},
	}
	n, _ := unix.ProcessVMReadv(pid, local, remote, 0)
	name, _, whole := bytes.Cut(buffer[:max(n, 0)], []byte{0})
	if !whole {
		return nil
	}
	return name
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
