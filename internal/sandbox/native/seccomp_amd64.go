//go:build linux

package native

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

var nativeRenames = []uint32{unix.SYS_RENAME, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}

// foreign holds i386, with the same calls as native, in the same order.
var foreign = []abi{{
	arch:   unix.AUDIT_ARCH_I386,
	denied: []uint32{288, 286, 287, 357, 336, 374, 342, 283, 128, 350, 129, 103, 51, 87, 115, 88},
	ioctl:  54, socket: 359, setAffinity: 241, ioUring: 425, socketCall: 102,
}}
