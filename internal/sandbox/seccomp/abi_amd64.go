//go:build linux

package seccomp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const nativeArch = unix.AUDIT_ARCH_X86_64

var nativeRenames = []uint32{unix.SYS_RENAME, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}

// nativeLink is the call that the C library's link makes.
const nativeLink = unix.SYS_LINK

// System call numbers of i386, which package unix has only when built for it.
const (
	i386Acct             = 51
	i386Ioctl            = 54
	i386Swapon           = 87
	i386Reboot           = 88
	i386Socketcall       = 102
	i386Syslog           = 103
	i386Swapoff          = 115
	i386InitModule       = 128
	i386DeleteModule     = 129
	i386SchedSetaffinity = 241
	i386KexecLoad        = 283
	i386AddKey           = 286
	i386RequestKey       = 287
	i386Keyctl           = 288
	i386PerfEventOpen    = 336
	i386OpenByHandleAt   = 342
	i386FinitModule      = 350
	i386BPF              = 357
	i386Socket           = 359
	i386Userfaultfd      = 374
	i386IOUringSetup     = 425
)

// foreign lists the machine's other ABIs. i386 denies the same calls as nativeABI, in the same order, except that it
// has no kexec_file_load.
var foreign = []abi{{
	arch: unix.AUDIT_ARCH_I386,
	denied: []uint32{
		i386Keyctl, i386AddKey, i386RequestKey, i386BPF, i386PerfEventOpen,
		i386Userfaultfd, i386OpenByHandleAt, i386KexecLoad,
		i386InitModule, i386FinitModule, i386DeleteModule, i386Syslog, i386Acct,
		i386Swapon, i386Swapoff, i386Reboot,
	},
	metadata:    append(newestMetadataCalls, i386MetadataCalls...),
	ioctl:       i386Ioctl,
	socket:      i386Socket,
	setAffinity: i386SchedSetaffinity,
	ioUring:     i386IOUringSetup,
	socketCall:  i386Socketcall,
}}

// ForkingCalls are the calls in which a parent can sleep until its child has started a program.
var ForkingCalls = []int{unix.SYS_VFORK, unix.SYS_CLONE, unix.SYS_CLONE3}

var nativeChowns = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}

// These are the older calls that arm64 lacks.
var (
	nativeOldOpens = []uint32{unix.SYS_OPEN}
	nativeOldTimes = []uint32{unix.SYS_FUTIMESAT}
	nativeOldCalls = map[uint32]metadataCall{
		unix.SYS_CHMOD:  {byPath, setMode},
		unix.SYS_CHOWN:  {byPath, setOwner},
		unix.SYS_LCHOWN: {byLink, setOwner},
		unix.SYS_UTIME:  {byPath, setSeconds},
		unix.SYS_UTIMES: {byPath, setMicroseconds},
	}
)

// i386MetadataCalls are i386's forms of chmod, chown, utime, setxattr and removexattr, with a line for each.
var i386MetadataCalls = []uint32{
	15, 94, 306, 452,
	16, 95, 182, 198, 207, 212, 298,
	30, 271, 299, 320, 412,
	226, 227, 228,
	235, 236, 237,
}

// setMicroseconds is setTimes for utimes(2).
func setMicroseconds(c metadataRequest) error {
	if c.args[0] == 0 {
		return setTimes(c)
	}
	var times [2]unix.Timeval
	if err := c.read(c.args[0], unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))); err != nil {
		return err
	}
	return unix.Utimes(c.file, times[:])
}

// setSeconds is setTimes for utime(2).
func setSeconds(c metadataRequest) error {
	if c.args[0] == 0 {
		return setTimes(c)
	}
	var times unix.Utimbuf
	if err := c.read(c.args[0], unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))); err != nil {
		return err
	}
	return unix.Utime(c.file, &times)
}
