//go:build linux

package seccomp

import "golang.org/x/sys/unix"

// gVisor raises an inotify event only for a call that is made inside it. To report a change that ws has made from
// outside, a process inside makes a call with one of these marks as an argument. gVisor passes the call on to the host,
// where the filter drops it, and then raises the event. No program has a use for such arguments.
const (
	MarkedSize  = markedSizeHigh<<32 | markedSizeLow // for ftruncate(2), which raises IN_MODIFY
	MarkedOwner = 0x7773_7773                        // for chown(2), which raises IN_ATTRIB
	MarkedMode  = unix.S_ISVTX                       // for mkdir(2) and mknod(2), which raise IN_CREATE

	markedSizeHigh, markedSizeLow = 0x7fff_ffff, 0x7773_7773
)

// MarkedName is the mark for rename(2), as the new name. A filter can't read a name, so Serve drops that call.
const MarkedName = ".ws-released~"

// dropMarked keeps the calls that have a mark from being carried out.
func (p program) dropMarked() program {
	const (
		allow   = unix.SECCOMP_RET_ALLOW
		succeed = unix.SECCOMP_RET_ERRNO // with an errno of 0
		// After a success, gVisor would believe in the size. It raises the event after a failure too.
		tooLarge = unix.SECCOMP_RET_ERRNO | uint32(unix.EFBIG)
		highHalf = 4
	)
	withArgument := func(argument, action uint32, values ...uint32) program {
		return program{}.load(argument).on(action, values...).answer(allow)
	}
	sizes := program{}.load(dataArg1).
		when(unix.BPF_JEQ, markedSizeLow, withArgument(dataArg1+highHalf, tooLarge, markedSizeHigh)).
		answer(allow)
	return p.when(unix.BPF_JEQ, unix.SYS_FTRUNCATE, sizes).
		when(unix.BPF_JEQ, unix.SYS_FCHOWNAT, withArgument(dataArg2, succeed, MarkedOwner)).
		when(unix.BPF_JEQ, unix.SYS_MKNODAT, withArgument(dataArg2, succeed, unix.S_IFREG|MarkedMode)).
		when(unix.BPF_JEQ, unix.SYS_MKDIRAT, withArgument(dataArg2, succeed, MarkedMode, MarkedMode|unix.S_ISGID))
}
