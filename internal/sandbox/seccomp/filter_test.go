//go:build linux

package seccomp

import (
	"encoding/binary"
	"runtime"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// bad is no valid address, descriptor, command or set of flags, so a call that got past the filter would do nothing.
const bad = ^uintptr(0)

// call is a system call, with its number on i386 too, and what the filter must make of it.
type call struct {
	name       string
	number     uintptr
	i386       uint32
	arg0, arg1 uintptr
	options    Options
	want       unix.Errno // 0 if it is let through
}

func denied(name string, number uintptr, i386 uint32) call {
	return call{name: name, number: number, i386: i386, arg0: bad, arg1: bad, want: unix.EPERM}
}

var calls = []call{
	denied("keyctl", unix.SYS_KEYCTL, 288),
	denied("add_key", unix.SYS_ADD_KEY, 286),
	denied("request_key", unix.SYS_REQUEST_KEY, 287),
	denied("bpf", unix.SYS_BPF, 357),
	denied("perf_event_open", unix.SYS_PERF_EVENT_OPEN, 336),
	denied("userfaultfd", unix.SYS_USERFAULTFD, 374),
	denied("open_by_handle_at", unix.SYS_OPEN_BY_HANDLE_AT, 342),
	denied("kexec_load", unix.SYS_KEXEC_LOAD, 283),
	denied("kexec_file_load", unix.SYS_KEXEC_FILE_LOAD, 0),
	denied("init_module", unix.SYS_INIT_MODULE, 128),
	denied("finit_module", unix.SYS_FINIT_MODULE, 350),
	denied("delete_module", unix.SYS_DELETE_MODULE, 129),
	denied("syslog", unix.SYS_SYSLOG, 103),
	denied("acct", unix.SYS_ACCT, 51),
	denied("swapon", unix.SYS_SWAPON, 87),
	denied("swapoff", unix.SYS_SWAPOFF, 115),
	denied("reboot", unix.SYS_REBOOT, 88),
	{name: "io_uring_setup", number: unix.SYS_IO_URING_SETUP, i386: 425, arg0: bad, arg1: bad, want: unix.ENOSYS},
	{name: "TIOCSTI", number: unix.SYS_IOCTL, i386: 54, arg0: bad, arg1: unix.TIOCSTI, want: unix.EPERM},
	{
		name:   "TIOCSTI with high bits",
		number: unix.SYS_IOCTL,
		i386:   54,
		arg0:   bad,
		arg1:   1<<32 | unix.TIOCSTI,
		want:   unix.EPERM,
	},
	{name: "TIOCLINUX", number: unix.SYS_IOCTL, i386: 54, arg0: bad, arg1: unix.TIOCLINUX, want: unix.EPERM},
	{name: "TIOCGWINSZ", number: unix.SYS_IOCTL, i386: 54, arg0: bad, arg1: unix.TIOCGWINSZ},
	{name: "vsock", number: unix.SYS_SOCKET, i386: 359, arg0: unix.AF_VSOCK, arg1: bad, want: unix.EPERM},
	{name: "internet", number: unix.SYS_SOCKET, i386: 359, arg0: unix.AF_INET, arg1: bad},
	{
		name:    "internet, offline",
		number:  unix.SYS_SOCKET,
		i386:    359,
		arg0:    unix.AF_INET6,
		arg1:    bad,
		options: Options{Offline: true},
		want:    unix.EPERM,
	},
	{
		name:    "Unix, offline",
		number:  unix.SYS_SOCKET,
		i386:    359,
		arg0:    unix.AF_UNIX,
		arg1:    bad,
		options: Options{Offline: true},
	},
	{name: "affinity", number: unix.SYS_SCHED_SETAFFINITY, i386: 241, arg0: bad, arg1: bad},
	{
		name:    "affinity, pinned",
		number:  unix.SYS_SCHED_SETAFFINITY,
		i386:    241,
		arg0:    bad,
		arg1:    bad,
		options: Options{Pinned: true},
		want:    unix.EPERM,
	},
	{name: "x32", number: 0x40000000 | unix.SYS_GETPID, want: unix.ENOSYS},
}

// inKernel makes the call from a thread that has the filter.
func (c call) inKernel(t *testing.T) unix.Errno {
	result := make(chan unix.Errno)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		defer close(result)
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			var listener int
			listener, err = Install(c.options)
			defer unix.Close(listener)
		}
		if err != nil {
			t.Error(err)
			return
		}
		_, _, errno := unix.Syscall6(c.number, c.arg0, c.arg1, bad, bad, bad, bad)
		result <- errno
	}()
	return <-result
}

// evaluate runs an ABI's filter on the call. Unlike the kernel's answer, this can't
// be EPERM for want of privilege.
func (c call) evaluate(t *testing.T, a abi, number uint32) unix.Errno {
	var program []bpf.Instruction
	for _, f := range a.filter(c.options) {
		program = append(program, bpf.RawInstruction{Op: f.Code, Jt: f.Jt, Jf: f.Jf, K: f.K}.Disassemble())
	}
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[dataNumber:], number) // this machine loads words as a network has them
	binary.BigEndian.PutUint32(data[dataArg0:], uint32(c.arg0))
	binary.BigEndian.PutUint32(data[dataArg1:], uint32(c.arg1))
	action, err := machine.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return unix.Errno(action & unix.SECCOMP_RET_DATA)
}

func TestEachDenial(t *testing.T) {
	for _, c := range calls {
		t.Run(c.name, func(t *testing.T) {
			if got := c.evaluate(t, nativeABI, uint32(c.number)); got != c.want {
				t.Fatalf("the filter gives %v, want %v", got, c.want)
			}
			for _, a := range foreign {
				if got := c.evaluate(t, a, c.i386); c.i386 != 0 && got != c.want {
					t.Errorf("on i386 it gives %v, want %v", got, c.want)
				}
			}
			got := c.inKernel(t)
			if c.want != 0 && got != c.want || c.want == 0 && got == unix.EPERM {
				t.Errorf("the kernel gives %v, want %v", got, c.want)
			}
		})
	}
}

func TestOfflineRefusesTheSocketMultiplexer(t *testing.T) {
	const socketCall = 102
	for _, a := range foreign {
		online := call{}.evaluate(t, a, socketCall)
		offline := call{options: Options{Offline: true}}.evaluate(t, a, socketCall)
		if online != 0 || offline != unix.EPERM {
			t.Errorf("got %v, and offline %v", online, offline)
		}
	}
}

func TestStrictProfilesMakeNoSocketThroughTheMultiplexer(t *testing.T) {
	const socketCall, socket, connect = 102, 1, 3
	strict := Options{Strict: true}
	for _, a := range foreign {
		making := call{options: strict, arg0: socket}.evaluate(t, a, socketCall)
		using := call{options: strict, arg0: connect}.evaluate(t, a, socketCall)
		if making != unix.EPERM || using != 0 {
			t.Errorf("making one gives %v, and using one %v", making, using)
		}
	}
}
