//go:build linux

package seccomp

import (
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Options choose the parts of the filter that differ between sandboxes.
type Options struct {
	ReportRenames bool // report renames and links, for a sandbox that has overlays
	ReportJobs    bool // report each change of a terminal's foreground job
	Offline       bool // allow only Unix and netlink sockets
	Strict        bool // refuse to make a socket through socketcall(2), where the filter can't see the family
	Pinned        bool // refuse to change which CPUs a thread runs on
	ForGVisor     bool // the filtered program is runsc
	WithoutMounts bool // the real files are not read-only, so metadata calls must be checked
	IgnoreChown   bool // calls that change a file's owner succeed and do nothing
	IgnoreSetID   bool // calls that change a process's user or groups succeed and do nothing

	notifies bool // the filter has a listener, without which it can report nothing
}

// abi holds the numbers that the filtered calls have in one ABI.
type abi struct {
	arch                       uint32
	denied, renames, links     []uint32
	metadata                   []uint32 // the metadata calls that init can't make for a command
	ioctl, socket, setAffinity uint32
	ioUring                    uint32
	socketCall                 uint32 // a multiplexer whose arguments a filter can't see; 0 if none
}

// nativeABI is the ABI that this program was built for. Its denied calls are those that no command needs. ptrace, mount
// and new namespaces are allowed, for debuggers and for tools that sandbox themselves.
var nativeABI = abi{
	arch: nativeArch,
	denied: []uint32{
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN,
		unix.SYS_USERFAULTFD, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_SYSLOG, unix.SYS_ACCT,
		unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_REBOOT,
	},
	renames:     nativeRenames,
	metadata:    append(newestMetadataCalls, nativeOldTimes...),
	links:       []uint32{nativeLink},
	ioctl:       unix.SYS_IOCTL,
	socket:      unix.SYS_SOCKET,
	setAffinity: unix.SYS_SCHED_SETAFFINITY,
	ioUring:     unix.SYS_IO_URING_SETUP,
}

// Offsets in struct seccomp_data; an argument's is that of its low half.
const (
	dataNumber = 0
	dataArch   = 4
	dataArg0   = 16
	dataArg1   = 24
	dataArg2   = 32
	dataArg5   = 56
)

// program is a piece of BPF. Its methods append to it.
type program []unix.SockFilter

func (p program) load(offset uint32) program {
	return append(p, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

func (p program) answer(action uint32) program {
	return append(p, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}

// when runs then, which must end in an answer, if the loaded value passes the test.
func (p program) when(test uint16, value uint32, then program) program {
	p = append(p, unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(then))})
	return append(p, then...)
}

// on answers with action if the loaded value is one of values.
func (p program) on(action uint32, values ...uint32) program {
	for _, value := range values {
		p = p.when(unix.BPF_JEQ, value, program{}.answer(action))
	}
	return p
}

// filter returns the part of the program that judges the calls of one ABI.
func (a abi) filter(o Options) program {
	const (
		allow   = unix.SECCOMP_RET_ALLOW
		refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
		missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
		succeed = unix.SECCOMP_RET_ERRNO // with an errno of 0
		x32     = 0x40000000
	)
	p := program{}.load(dataNumber).when(unix.BPF_JGE, x32, program{}.answer(missing))
	// io_uring makes calls that no filter sees. Programs fall back when it is missing.
	p = p.on(refuse, a.denied...).on(missing, a.ioUring)
	ioctls := program{}.load(dataArg1).on(refuse, unix.TIOCSTI, unix.TIOCLINUX)
	if o.WithoutMounts {
		ioctls = ioctls.on(refuse, metadataIoctls...)
	}
	if o.notifies && o.ReportJobs && a.arch == nativeArch {
		ioctls = ioctls.on(unix.SECCOMP_RET_USER_NOTIF, unix.TIOCSPGRP)
	}
	p = p.when(unix.BPF_JEQ, a.ioctl, ioctls.answer(allow))
	sockets := program{}.load(dataArg0).on(refuse, unix.AF_VSOCK).answer(allow)
	if o.Offline {
		sockets = program{}.load(dataArg0).on(allow, unix.AF_UNIX, unix.AF_NETLINK).answer(refuse)
	}
	p = p.when(unix.BPF_JEQ, a.socket, sockets)
	if a.socketCall != 0 && o.Offline {
		p = p.on(refuse, a.socketCall)
	} else if a.socketCall != 0 && o.Strict {
		const makesSocket = 1 // of any family, for all that a filter can tell
		p = p.when(unix.BPF_JEQ, a.socketCall, program{}.load(dataArg0).on(refuse, makesSocket).answer(allow))
	}
	if a.arch == nativeArch && o.IgnoreChown {
		p = p.on(succeed, nativeChowns...)
	}
	if a.arch == nativeArch && o.IgnoreSetID {
		p = p.on(succeed, unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID, unix.SYS_SETREGID,
			unix.SYS_SETRESUID, unix.SYS_SETRESGID, unix.SYS_SETGROUPS)
	}
	if a.arch == nativeArch && o.ForGVisor {
		// A thread can have only one listener. runsc does without its own if it thinks that the kernel has none.
		unknown := program{}.answer(unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL))
		listeners := program{}.load(dataArg1).
			when(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unknown).
			answer(allow)
		p = p.when(unix.BPF_JEQ, unix.SYS_SECCOMP, listeners).dropMarked()
	}
	if a.arch == nativeArch && o.ForGVisor && o.notifies {
		p = p.on(unix.SECCOMP_RET_USER_NOTIF, unix.SYS_UNLINKAT).reportBarrierQueries()
	}
	if a.arch == nativeArch && o.ForGVisor && o.ReportRenames {
		p = p.on(unix.SECCOMP_RET_USER_NOTIF, unix.SYS_LINKAT) // which is how runsc makes every link
		p = p.reportWriters()
	}
	if o.Pinned {
		p = p.on(refuse, a.setAffinity)
	}
	if o.ReportRenames {
		p = p.on(unix.SECCOMP_RET_USER_NOTIF, a.renames...).on(unix.SECCOMP_RET_USER_NOTIF, a.links...)
	}
	if o.notifies && o.WithoutMounts {
		p = p.on(missing, a.metadata...)
	}
	if o.notifies && o.WithoutMounts && a.arch == nativeArch {
		p = p.on(unix.SECCOMP_RET_USER_NOTIF, slices.Sorted(maps.Keys(metadataCalls))...)
	}
	if o.notifies && a.arch == nativeArch {
		p = p.reportSyncs()
	}
	return p.answer(allow)
}

// reportWriters reports each openat that opens an existing file for writing. runsc creates a file with another call.
func (p program) reportWriters() program {
	report := program{}.answer(unix.SECCOMP_RET_USER_NOTIF)
	opens := program{}.load(dataArg2).
		when(unix.BPF_JSET, unix.O_DSYNC, report). // as in reportSyncs
		when(unix.BPF_JSET, unix.O_CREAT, program{}.answer(unix.SECCOMP_RET_ALLOW)).
		when(unix.BPF_JSET, unix.O_ACCMODE, report).
		answer(unix.SECCOMP_RET_ALLOW)
	return p.when(unix.BPF_JEQ, unix.SYS_OPENAT, opens)
}

// reportSyncs reports the calls by which a program makes a file durable.
func (p program) reportSyncs() program {
	withFlag := func(argument, flag uint32) program {
		report := program{}.answer(unix.SECCOMP_RET_USER_NOTIF)
		return program{}.load(argument).when(unix.BPF_JSET, flag, report).answer(unix.SECCOMP_RET_ALLOW)
	}
	p = p.on(unix.SECCOMP_RET_USER_NOTIF, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNCFS, unix.SYS_SYNC)
	for _, open := range nativeOldOpens {
		p = p.when(unix.BPF_JEQ, open, withFlag(dataArg1, unix.O_DSYNC))
	}
	return p.when(unix.BPF_JEQ, unix.SYS_OPENAT, withFlag(dataArg2, unix.O_DSYNC)).
		when(unix.BPF_JEQ, unix.SYS_MSYNC, withFlag(dataArg2, unix.MS_SYNC)).
		when(unix.BPF_JEQ, unix.SYS_PWRITEV2, withFlag(dataArg5, unix.RWF_DSYNC|unix.RWF_SYNC))
}

// Install filters the calling thread, and every process that the thread goes on to start. It returns the listener to
// pass to Serve. If the kernel gives none, as when an outer sandbox has the one listener that a thread can have,
// Install returns -1 and the filter reports nothing.
func Install(o Options) (listener int, _ error) {
	install := func(flags uintptr) (int, unix.Errno) {
		p := program{}.load(dataArch)
		for _, a := range append([]abi{nativeABI}, foreign...) {
			p = p.when(unix.BPF_JEQ, a.arch, a.filter(o))
		}
		p = p.answer(unix.SECCOMP_RET_KILL_PROCESS)
		// Without SPEC_ALLOW, older kernels slow everything filtered with Spectre mitigations.
		flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]})))
		return int(fd), errno
	}
	o.notifies = true
	for _, extra := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
		if fd, errno := install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | extra); errno == 0 {
			return fd, nil
		}
	}
	o.notifies = false
	o.ReportRenames = false
	if _, errno := install(0); errno != 0 {
		return -1, errno
	}
	return -1, nil
}
