//go:build linux

package native

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"github.com/ws/ws/internal/sandbox/terminal"
	"golang.org/x/sys/unix"
)

// guestInit is the state of a command's parent under gVisor. That process starts one command, and does for it what init
// can't do from outside gVisor: it passes signals on, relays the command's socket, and ends what the command leaves
// behind.
type guestInit struct {
	guestStart
	init      *wire
	pid       int
	hasTTY    bool
	socket    string      // the path at which it listens for the command; "" if there is none
	graceful  atomic.Bool // a grace period is running, so wait for the command's children too
	answers   chan string
	reporting sync.Mutex
}

// These are the descriptors that runsc passes to the guest init.
const (
	guestTTY     = 0
	guestStreams = 3 // and the next two
	guestSocket  = 6 // the connection to init
	keeperSocket = 7 // only the kernel's first process has it
)

// runGuestInit never returns. The kernel's first process is also the keeper, and so outlives its command. A keeper of
// its own would make every run start this program twice under gVisor, which is slow.
func runGuestInit() {
	for fd := guestStreams; fd <= keeperSocket; fd++ {
		unix.CloseOnExec(fd)
	}
	// The command's orphans must stay this process's descendants, so that killLeftovers finds them. The price is that
	// gVisor ends every command if this process dies before such an orphan.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	d := &guestInit{init: newWire(guestSocket), answers: make(chan string, 1)}
	var err error
	d.guestStart, _, err = receive[guestStart](d.init)
	if err != nil {
		unix.Exit(exitSetupFailed)
	}
	failure := d.start()
	signal.Ignore(endingSignals...) // another command's pkill can be meant for something else
	isKeeper := os.Getpid() == 1
	if isKeeper {
		go runKeeper(d.Guest.Tasks)
	}
	if failure != nil {
		d.end(report{ExitCode: failure.code, Problem: failure.problem})
	} else {
		d.say(report{Running: true})
		go d.serve()
		d.end(d.wait())
	}
	if !isKeeper {
		unix.Exit(0)
	}
	signal.Ignore(unix.SIGCHLD) // nothing waits for the orphans that come to the keeper
	select {}
}

func (d *guestInit) say(r report) {
	d.reporting.Lock()
	defer d.reporting.Unlock()
	_ = json.NewEncoder(rawfd.Borrowed(guestSocket)).Encode(r) // if init is gone, so is gVisor in a moment
}

// end kills what the command has left behind, lets go of the command's streams, and sends the last report.
func (d *guestInit) end(r report) {
	killLeftovers()
	r.Ended = true
	r.Offset, _ = unix.Seek(guestStreams, 0, io.SeekCurrent) // only a file has one
	_ = unix.Unlink(d.socket)                                // there may be none
	null, _ := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	for fd := range guestSocket {
		_ = unix.Dup3(null, fd, unix.O_CLOEXEC)
	}
	d.say(r)
}

// killLeftovers kills this process's descendants. It gives up on those that multiply faster than they are killed.
func killLeftovers() {
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if err == unix.ECHILD {
			return
		}
		if pid == 0 {
			killDescendants()
			time.Sleep(time.Millisecond)
		}
	}
}

func killDescendants() {
	for _, p := range proc.Descendants(os.Getpid()) {
		_ = unix.Kill(p.PID, unix.SIGKILL) // it may have ended
	}
}

func (d *guestInit) start() (failure *startFailure) {
	cmd := d.Request.Command
	d.hasTTY = slices.Contains(d.IsTerminal, true)
	attr := &syscall.ProcAttr{
		Dir: cmd.Dir,
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: d.hasTTY, Ctty: guestTTY, Pdeathsig: unix.SIGKILL},
	}
	for i, isTerminal := range d.IsTerminal {
		fd := guestStreams + i
		if isTerminal {
			fd = guestTTY
		}
		// gVisor makes a host descriptor non-blocking as it takes it in, and so finds the next descriptor of the same
		// file non-blocking already. The command's writes to a slow terminal would then fail with EAGAIN.
		_ = unix.SetNonblock(fd, false)
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if d.hasTTY {
		attr.Files = lendAsDevTTY(attr.Files)
	}
	if g := d.Guest; g.UID != 0 {
		attr.Sys.Cloneflags = unix.CLONE_NEWUSER
		attr.Sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: g.UID, HostID: 0, Size: 1}}
		attr.Sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: g.GID, HostID: 0, Size: 1}}
	} else if !d.SwitchUsers {
		if err := withholdSetUID(); err != nil {
			return &startFailure{exitSetupFailed, "confining the command: " + err.Error()}
		}
	}
	_, _ = unix.Seek(guestStreams, d.Offset, io.SeekStart) // if it is a file
	attr.Env = cmd.Env
	if cmd.Socket != "" {
		d.socket = "/dev/shm/" + fsx.Base(cmd.Socket) // of gVisor's own, where it can listen
		listener, err := listenAt(d.socket)
		if err != nil {
			return &startFailure{exitSetupFailed, err.Error()}
		}
		for i := range attr.Env {
			attr.Env[i] = strings.Replace(attr.Env[i], cmd.Socket, d.socket, 1)
		}
		go d.relay(listener)
	}
	d.pid, failure = forkCommand(d.Request, attr)
	return failure
}

// lendAsDevTTY is for a runsc whose /dev/tty does not work. It makes /dev/tty a link to one more descriptor of the
// terminal, and returns the command's files with that descriptor added.
func lendAsDevTTY(files []uintptr) []uintptr {
	const spare = 250
	if target, _ := os.Readlink("/dev/tty"); target != fsx.FdPath(spare) { // or else an earlier command has made it
		if terminal.Exists() || unix.Unlink("/dev/tty") != nil || unix.Symlink(fsx.FdPath(spare), "/dev/tty") != nil {
			return files
		}
	}
	return withFileAt(files, spare, guestTTY)
}

// withFileAt adds fd to the files of a process that is to be started, at a number beyond those that it has.
func withFileAt(files []uintptr, number int, fd uintptr) []uintptr {
	const closed = ^uintptr(0)
	for len(files) < number {
		files = append(files, closed)
	}
	return append(files, fd)
}

// relay takes each question at the command's socket to init, and brings back the answer.
func (d *guestInit) relay(listener int) {
	for {
		client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		question, _ := io.ReadAll(io.LimitReader(rawfd.Borrowed(client), longestQuestion)) // or what there is of it
		d.say(report{Asks: true, Question: question})
		_ = unix.Send(client, []byte(<-d.answers), unix.MSG_NOSIGNAL) // it may have gone
		unix.Close(client)
	}
}

// serve handles init's messages.
func (d *guestInit) serve() {
	for {
		message, _, err := receive[any](d.init)
		if err != nil {
			return // init has had the last report, or else is gone and takes gVisor with it
		}
		switch m := message.(type) {
		case socketAnswer:
			d.answers <- m.Text
		case stopRequest:
			d.graceful.Store(false)
			killDescendants()
		case terminateRequest:
			d.graceful.Store(true)
			terminateAll()
		case signalRequest:
			d.deliver(unix.Signal(m.Signal))
		}
	}
}

// terminateAll sends SIGTERM to the command's processes, and wakes the stopped ones. The stopped ones come first,
// because gVisor hangs up on a whole process group if its leader ends while any member is stopped.
func terminateAll() {
	tree := proc.Descendants(os.Getpid())
	for _, p := range slices.Backward(tree) {
		if p.State == proc.Stopped {
			_ = unix.Kill(p.PID, unix.SIGTERM) // any may have ended
			_ = unix.Kill(p.PID, unix.SIGCONT)
		}
	}
	for _, p := range tree {
		if p.State != proc.Stopped {
			_ = unix.Kill(p.PID, unix.SIGTERM)
		}
	}
}

// deliver sends a signal that a terminal can raise to the foreground job, and any other signal to the command's group.
func (d *guestInit) deliver(sig unix.Signal) {
	group := d.pid
	isTyped := slices.Contains([]unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}, sig)
	if job, err := unix.IoctlGetUint32(guestTTY, unix.TIOCGPGRP); err == nil && isTyped && job > 1 {
		group = int(job)
	}
	_ = unix.Kill(-group, sig) // it may have ended
}

// wait collects every process that ends, until the command has ended. In a grace period it waits for all the others
// too.
func (d *guestInit) wait() (ended report) {
	for hasEnded := false; !hasEnded || d.graceful.Load(); {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, &used)
		switch {
		case err == unix.ECHILD:
			return ended
		case pid != d.pid:
		case status.Stopped():
			d.say(report{Suspended: true})
		default:
			usage := usageOf(used)
			ended = report{ExitCode: exitCodeOf(status), Memory: usage.Memory, CPU: usage.CPU}
			hasEnded = true
		}
	}
	return ended
}
