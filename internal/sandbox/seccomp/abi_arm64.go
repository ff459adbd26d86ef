//go:build linux

package seccomp

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

var nativeRenames = []uint32{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}

// foreign is empty: a 32-bit ARM program is killed at its first system call.
var foreign []abi

// ForkingCalls are the calls in which a parent can sleep until its child has started a program.
var ForkingCalls = []int{unix.SYS_CLONE, unix.SYS_CLONE3}

// nativeLink is the call that the C library's link makes.
const nativeLink = unix.SYS_LINKAT

var nativeChowns = []uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}

// arm64 has none of the older calls.
var (
	nativeOldOpens, nativeOldTimes []uint32
	nativeOldCalls                 map[uint32]metadataCall
)
