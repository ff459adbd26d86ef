//go:build linux

package seccomp

import (
	"errors"
	"maps"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// metadataCall says how init makes one kind of metadata call for a command.
type metadataCall struct {
	fileArguments fileArguments
	do            func(metadataRequest) error
}

// fileArguments is how a call names its file.
type fileArguments struct {
	hasDir, hasPath bool // the first arguments, in that order
	noFollow        bool
	flagsAt         int // the argument with the flags AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH; 0 if there is none
}

var (
	byPath       = fileArguments{hasPath: true}
	byLink       = fileArguments{hasPath: true, noFollow: true}
	byDescriptor = fileArguments{hasDir: true}
)

func byDirectory(flagsAt int) fileArguments {
	return fileArguments{hasDir: true, hasPath: true, flagsAt: flagsAt}
}

var metadataCalls = func() map[uint32]metadataCall {
	calls := map[uint32]metadataCall{
		unix.SYS_FCHMOD:       {byDescriptor, setMode},
		unix.SYS_FCHMODAT:     {byDirectory(0), setMode},
		unix.SYS_FCHMODAT2:    {byDirectory(3), setMode},
		unix.SYS_FCHOWN:       {byDescriptor, setOwner},
		unix.SYS_FCHOWNAT:     {byDirectory(4), setOwner},
		unix.SYS_UTIMENSAT:    {byDirectory(3), setTimes},
		unix.SYS_SETXATTR:     {byPath, setAttribute},
		unix.SYS_LSETXATTR:    {byLink, setAttribute},
		unix.SYS_FSETXATTR:    {byDescriptor, setAttribute},
		unix.SYS_REMOVEXATTR:  {byPath, removeAttribute},
		unix.SYS_LREMOVEXATTR: {byLink, removeAttribute},
		unix.SYS_FREMOVEXATTR: {byDescriptor, removeAttribute},
	}
	maps.Copy(calls, nativeOldCalls)
	return calls
}()

// newestMetadataCalls are setxattrat, removexattrat and file_setattr, which have these numbers in every ABI. They fail
// with ENOSYS, and programs then fall back to the older calls.
var newestMetadataCalls = []uint32{463, 466, 469}

// metadataIoctls change a file through a descriptor that is only open for reading, so they are refused.
var metadataIoctls = []uint32{
	unix.FS_IOC_SETFLAGS, 0x40046602, // and its 32-bit form
	0x40087602, 0x40047602, 0x40086604, 0x40046604, // FS_IOC_SETVERSION, and that of ext4, in both forms
	0x401c5820, // FS_IOC_FSSETXATTR
	unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY,
}

// metadataRequest is a metadata call whose file init has opened.
type metadataRequest struct {
	pid  int
	file string   // a path to the open descriptor
	args []uint64 // the arguments that follow those which name the file
}

// changeMetadata makes a call for a command, if the Supervisor lets the command change that file.
func changeMetadata(listener int, n notification, call metadataCall, s Supervisor) unix.Errno {
	fd, args, err := call.fileArguments.open(int(n.pid), n.args[:], n.number == unix.SYS_UTIMENSAT)
	if err != nil {
		return errnoOf(err)
	}
	defer unix.Close(fd)
	// If the caller has gone, its number may have been another process's by the time that the file was opened.
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_ID_VALID,
		uintptr(unsafe.Pointer(&n.id)))
	if errno != 0 {
		return errno
	}
	path, _ := os.Readlink(fsx.FdPath(fd))
	if !s.MayChange(path, n.number == unix.SYS_UTIMENSAT && args[0] == 0) {
		return unix.EACCES
	}
	return errnoOf(call.do(metadataRequest{int(n.pid), fsx.FdPath(fd), args}))
}

func errnoOf(err error) unix.Errno {
	errno, isErrno := errors.AsType[unix.Errno](err)
	if err != nil && !isErrno {
		return unix.EACCES
	}
	return errno
}

// open opens the file that a process names, and returns the other arguments.
// With mayLackPath, a null path names the descriptor itself.
func (how fileArguments) open(pid int, args []uint64, mayLackPath bool) (fd int, rest []uint64, _ error) {
	flags := 0
	if how.flagsAt != 0 {
		flags = int(args[how.flagsAt])
	}
	process := "/proc/" + strconv.Itoa(pid)
	from := process + "/cwd"
	if how.hasDir && int32(args[0]) != unix.AT_FDCWD {
		from = process + "/fd/" + strconv.Itoa(int(int32(args[0])))
	}
	if how.hasDir {
		args = args[1:]
	}
	name := ""
	if how.hasPath && (args[0] != 0 || !mayLackPath) {
		var buffer [unix.PathMax]byte
		read := readName(pid, args[0], &buffer)
		if read == nil {
			return -1, nil, unix.EFAULT
		}
		if len(read) == 0 && flags&unix.AT_EMPTY_PATH == 0 {
			return -1, nil, unix.ENOENT
		}
		name = string(read)
	}
	if how.hasPath {
		args = args[1:]
	}
	open := unix.O_PATH | unix.O_CLOEXEC
	if name != "" && (how.noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0) {
		open |= unix.O_NOFOLLOW
	}
	own := strings.NewReplacer( // these would lead to init's files
		"\x00/proc/self/", process+"/", "\x00/proc/thread-self/", process+"/", "\x00/dev/fd/", process+"/fd/",
		"\x00/dev/stdin", process+"/fd/0", "\x00/dev/stdout", process+"/fd/1", "\x00/dev/stderr", process+"/fd/2",
		"\x00", "",
	)
	switch {
	case name == "":
		name = from
	case name[0] == '/':
		name = own.Replace("\x00" + name) // only at the start
	default:
		name = from + "/" + name
	}
	fd, err := unix.Open(name, open, 0)
	return fd, args, err
}

// read fills a buffer from the caller's memory.
func (c metadataRequest) read(address uint64, buffer []byte) error {
	if len(buffer) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}}
	n, _ := unix.ProcessVMReadv(c.pid, local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	if n != len(buffer) {
		return unix.EFAULT
	}
	return nil
}

func setMode(c metadataRequest) error { return unix.Chmod(c.file, uint32(c.args[0])) }

func setOwner(c metadataRequest) error {
	return unix.Chown(c.file, int(int32(c.args[0])), int(int32(c.args[1])))
}

func setTimes(c metadataRequest) error {
	if c.args[0] == 0 {
		return unix.UtimesNanoAt(unix.AT_FDCWD, c.file, nil, 0)
	}
	var times [2]unix.Timespec
	if err := c.read(c.args[0], unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))); err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, c.file, times[:], 0)
}

func setAttribute(c metadataRequest) error {
	const largest = 64 << 10 // the kernel's limit
	if c.args[2] > largest {
		return unix.E2BIG
	}
	var name [unix.PathMax]byte
	value := make([]byte, c.args[2])
	if err := c.read(c.args[1], value); err != nil {
		return err
	}
	return unix.Setxattr(c.file, string(readName(c.pid, c.args[0], &name)), value, int(int32(c.args[3])))
}

func removeAttribute(c metadataRequest) error {
	var name [unix.PathMax]byte
	return unix.Removexattr(c.file, string(readName(c.pid, c.args[0], &name)))
}
