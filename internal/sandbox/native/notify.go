//go:build linux

package native

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// Some calls are reported to init: those that would give an overlay away, that move or sync a file, and without mounts
// those that change a file's metadata. Only the last protect the host, and init makes those itself; see metadata.go.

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

func (in *initProcess) serveNotifications(listener int) {
	runtime.LockOSThread()
	if !in.namespaces && in.dropCapabilities() != nil { // this thread acts for the commands
		unix.Close(listener) // their reported calls then fail
		return
	}
	// Where the kernel has it, this hands the CPU straight over and back.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV,
			uintptr(unsafe.Pointer(&n)))
		if errno != 0 {
			continue // the caller was interrupted or has died
		}
		answer := in.judge(listener, n)
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND,
			uintptr(unsafe.Pointer(&answer)))
	}
}

func (in *initProcess) judge(listener int, n notification) verdict {
	if call, isKnown := metadataCalls[uint32(n.number)]; isKnown {
		return verdict{id: n.id, errno: -int32(in.changeMetadata(listener, n, call))}
	}
	switch number := uint32(n.number); {
	case slices.Contains(native.renames, number), number == nativeLink, number == unix.SYS_LINKAT:
		return in.view.judge(n)
	default:
		in.synced.Store(true)
	}
	return verdict{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
}

// judge is for a rename or a link.
func (v *view) judge(n notification) verdict {
	pid := int(n.pid)
	dirfd, source := int32(unix.AT_FDCWD), n.args[0]
	targetDirfd, target := int32(unix.AT_FDCWD), n.args[1]
	if n.number == unix.SYS_RENAMEAT || n.number == unix.SYS_RENAMEAT2 || n.number == unix.SYS_LINKAT {
		dirfd, source = int32(n.args[0]), n.args[1]
		targetDirfd, target = int32(n.args[2]), n.args[3]
	}
	if n.number != nativeLink && n.number != unix.SYS_LINKAT {
		from := v.resolveArgument(pid, dirfd, source, 0)
		v.noteRemoval(from)
		v.noteRemoval(v.resolveArgument(pid, targetDirfd, target, 0))
		v.noteMove(from, v.resolveParent(pid, targetDirfd, target))
		v.prepareRename(from)
	} else if v.isClonedObject(pid, dirfd, source) {
		return verdict{id: n.id, errno: -int32(unix.EXDEV)}
	}
	if n.number == unix.SYS_RENAMEAT2 && n.args[4]&unix.RENAME_EXCHANGE != 0 {
		v.prepareRename(v.resolveArgument(pid, targetDirfd, target, unix.O_DIRECTORY))
	}
	return verdict{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
}

// isClonedObject reports whether git is linking to an object in a lower layer, as a local clone does. That would
// copy it up and change its inode, which git takes for an attack. Told that it is on another device, git copies it.
func (v *view) isClonedObject(pid int, dirfd int32, address uint64) bool {
	program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // then it has ended
	if string(program) != "git\n" && v.program == "" {           // under gVisor, there is no telling who asks
		return false
	}
	path := v.resolveArgument(pid, dirfd, address, 0)
	if !strings.Contains(path, "/objects/") {
		return false
	}
	for _, m := range slices.Backward(v.overlays) {
		if fsx.Beneath(path, m.path) {
			var st unix.Stat_t
			return unix.Fstatat(m.upper, "."+fsx.Rest(path, m.path), &st, unix.AT_SYMLINK_NOFOLLOW) != nil
		}
	}
	return false
}

// resolveArgument returns the path that a process means by an argument of a call; "" if it leads nowhere.
func (v *view) resolveArgument(pid int, dirfd int32, address uint64, flags int) string {
	var buffer [unix.PathMax]byte
	return v.resolve(pid, dirfd, string(readName(pid, address, &buffer)), flags)
}

// resolveParent is resolveArgument for the directory that a name is in.
func (v *view) resolveParent(pid int, dirfd int32, address uint64) string {
	var buffer [unix.PathMax]byte
	name := strings.TrimRight(string(readName(pid, address, &buffer)), "/")
	return v.resolve(pid, dirfd, name[:strings.LastIndexByte(name, '/')+1]+".", 0)
}

func (v *view) resolve(pid int, dirfd int32, name string, flags int) string {
	if len(name) == 0 {
		return ""
	}
	from := fmt.Sprintf("/proc/%d/fd/%d/", pid, dirfd)
	if name[0] == '/' {
		from = ""
	} else if dirfd == unix.AT_FDCWD {
		from = fmt.Sprintf("/proc/%d/cwd/", pid)
	}
	fd, err := unix.Open(from+strings.TrimRight(name, "/"), flags|unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	path, _ := os.Readlink(fsx.FdPath(fd))
	if v.program != "" {
		return strings.TrimPrefix(path, goferRoot)
	}
	return path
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
