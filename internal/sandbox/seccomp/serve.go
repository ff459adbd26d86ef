//go:build linux

package seccomp

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// Supervisor is told of each reported call, while the process that made the call waits.
type Supervisor interface {
	// BeforeRename is called before a rename goes on. exchange means that the call swaps its two paths.
	BeforeRename(from, to Argument, exchange bool)
	// RefusesLink reports whether making a hard link to a file should fail with EXDEV.
	RefusesLink(existing Argument) bool
	// BeforeOpen is called before gVisor opens a file for writing.
	BeforeOpen(file Argument) Outcome
	// BeforeUnlink is called before gVisor deletes an entry.
	BeforeUnlink(entry Argument, isDir bool) Outcome
	// ReturnsTerminal is called when a process gives its terminal to process group 0, which is how a group outside the
	// PID namespace appears. The kernel would refuse that. ReturnsTerminal reports whether it has done it instead.
	ReturnsTerminal(pid int) bool
	// BeforeSync is called before a call that makes a file durable goes on.
	BeforeSync()
	// MayChange reports whether a command may change the metadata of the file that /proc gives this path for.
	// onlyTouches means that the call sets the file's times to the present.
	MayChange(path string, onlyTouches bool) bool
}

// Outcome is what becomes of one of gVisor's calls. All but CarriedOut are the errno that the call gets.
type Outcome int32

const (
	CarriedOut Outcome = -1
	Pretended  Outcome = 0 // the call succeeds, and does nothing
	NotFound           = Outcome(unix.ENOENT)
	Busy               = Outcome(unix.EBUSY)
	// Repeated is the kernel's ERESTARTNOINTR. gVisor passes an error of the host on as the result of the task's own
	// call, and like Linux it repeats a call that has this result.
	Repeated Outcome = 513
)

func (o Outcome) of(n notification) verdict {
	if o == CarriedOut {
		return verdict{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	}
	return verdict{id: n.id, errno: -int32(o)}
}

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

// Serve answers the calls that are reported on listener, one at a time, and never returns. It makes metadata calls for
// commands, so in a sandbox without mounts the caller must be locked to a thread that has no more privileges than they
// do.
func Serve(listener int, s Supervisor) {
	// Where the kernel has it, this hands the CPU straight over and back.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV,
			uintptr(unsafe.Pointer(&n)))
		if errno != 0 {
			continue // the caller was interrupted or has died
		}
		answer := judge(listener, n, s)
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND,
			uintptr(unsafe.Pointer(&answer)))
	}
}

func judge(listener int, n notification, s Supervisor) verdict {
	number := uint32(n.number)
	if call, isKnown := metadataCalls[number]; isKnown {
		return verdict{id: n.id, errno: -int32(changeMetadata(listener, n, call, s))}
	}
	from := Argument{int(n.pid), unix.AT_FDCWD, n.args[0]}
	to := Argument{int(n.pid), unix.AT_FDCWD, n.args[1]}
	if number == unix.SYS_RENAMEAT || number == unix.SYS_RENAMEAT2 || number == unix.SYS_LINKAT {
		from = Argument{int(n.pid), int32(n.args[0]), n.args[1]}
		to = Argument{int(n.pid), int32(n.args[2]), n.args[3]}
	}
	switch isLink := number == nativeLink || number == unix.SYS_LINKAT; {
	case slices.Contains(nativeRenames, number) && to.Name() == MarkedName:
		return verdict{id: n.id}
	case slices.Contains(nativeRenames, number):
		s.BeforeRename(from, to, number == unix.SYS_RENAMEAT2 && n.args[4]&unix.RENAME_EXCHANGE != 0)
	case number == unix.SYS_OPENAT && n.args[2]&unix.O_DSYNC == 0:
		return s.BeforeOpen(Argument{int(n.pid), int32(n.args[0]), n.args[1]}).of(n)
	case number == unix.SYS_UNLINKAT:
		return s.BeforeUnlink(Argument{int(n.pid), int32(n.args[0]), n.args[1]}, n.args[2] == unix.AT_REMOVEDIR).of(n)
	case number == unix.SYS_MEMBARRIER:
		return answerBarrierQuery(n)
	case number == unix.SYS_IOCTL:
		if pointsToZero(int(n.pid), n.args[2]) && s.ReturnsTerminal(int(n.pid)) {
			return verdict{id: n.id}
		}
	case !isLink:
		s.BeforeSync()
	case s.RefusesLink(from):
		return verdict{id: n.id, errno: -int32(unix.EXDEV)}
	}
	return verdict{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
}

// Argument is a path that a process has passed to a reported call. The path is still in that process's memory, where
// the process can change it, so it must not decide anything that protects the host.
type Argument struct {
	PID     int
	dirfd   int32
	address uint64
}

// Path returns the absolute path of the entry that the argument names, or "" if there is no such entry.
func (a Argument) Path() string { return a.resolve(a.Name()) }

// Name returns the argument as it was passed. gVisor passes only the last part of a path.
func (a Argument) Name() string {
	var buffer [unix.PathMax]byte
	return string(readName(a.PID, a.address, &buffer))
}

// Dir is like Path, for the directory that the entry is in. The entry itself need not exist.
func (a Argument) Dir() string {
	name := strings.TrimRight(a.Name(), "/")
	return a.resolve(name[:strings.LastIndexByte(name, '/')+1] + ".")
}

func (a Argument) resolve(name string) string {
	if len(name) == 0 {
		return ""
	}
	from := fmt.Sprintf("/proc/%d/fd/%d/", a.PID, a.dirfd)
	if name[0] == '/' {
		from = ""
	} else if a.dirfd == unix.AT_FDCWD {
		from = fmt.Sprintf("/proc/%d/cwd/", a.PID)
	}
	fd, err := unix.Open(from+strings.TrimRight(name, "/"), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	path, _ := os.Readlink(fsx.FdPath(fd))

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

// pointsToZero reports whether there is a C int of 0 at an address in another process.
func pointsToZero(pid int, address uint64) bool {
	var value [4]byte
	local := []unix.Iovec{{Base: &value[0], Len: 4}}
	n, _ := unix.ProcessVMReadv(pid, local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(value)}}, 0)
	return n == len(value) && value == [4]byte{}
}
