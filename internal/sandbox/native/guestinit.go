//go:build linux

package native

import (
	"encoding/json"
	"io"
	"os"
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

// guestInit is the state of the first process under gVisor. That process starts one command, and does for it what init
// can't do from outside gVisor: it passes signals on, counts tasks, and relays the command's socket.
type guestInit struct {
	guestStart
	init      *wire
	pid       int
	hasTTY    bool
	graceful  atomic.Bool // a grace period is running, so wait for the command's children too
	answers   chan string
	reporting sync.Mutex
}

// These are the descriptors that runsc passes to the guest init.
const (
	guestSocket  = 3 // the connection to init
	guestStreams = 4 // and the next two
	guestTTY     = 0
)

func runGuestInit() {
	for fd := guestSocket; fd < guestStreams+3; fd++ {
		unix.CloseOnExec(fd)
	}
	d := &guestInit{init: newWire(guestSocket), answers: make(chan string, 1)}
	var err error
	d.guestStart, _, err = receive[guestStart](d.init)
	if err != nil {
		unix.Exit(exitSetupFailed)
	}
	if failure := d.start(); failure != nil {
		d.end(report{ExitCode: failure.code, Problem: failure.problem})
	}
	d.say(report{Running: true})
	go d.serve()
	if d.Guest.Tasks > 0 {
		go d.countTasks()
	}
	d.end(report{ExitCode: d.wait()})
}

func (d *guestInit) say(r report) {
	d.reporting.Lock()
	defer d.reporting.Unlock()
	_ = json.NewEncoder(rawfd.Borrowed(guestSocket)).Encode(r) // if init is gone, so is gVisor in a moment
}

func (d *guestInit) end(r report) {
	r.Ended = true
	r.Offset, _ = unix.Seek(guestStreams, 0, io.SeekCurrent) // only a file has one
	d.say(r)
	unix.Exit(0)
}

func (d *guestInit) start() (failure *startFailure) {
	cmd := d.Request.Command
	d.hasTTY = slices.Contains(d.IsTerminal, true)
	attr := &syscall.ProcAttr{
		Dir: cmd.Dir,
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: d.hasTTY, Ctty: guestTTY},
	}
	for i, isTerminal := range d.IsTerminal {
		fd := guestStreams + i
		if isTerminal {
			fd = guestTTY
		}
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if d.hasTTY {
		attr.Files = lendAsDevTTY(attr.Files)
	}
	if g := d.Guest; g.UID != 0 {
		attr.Sys.Cloneflags = unix.CLONE_NEWUSER
		attr.Sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: g.UID, HostID: 0, Size: 1}}
		attr.Sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: g.GID, HostID: 0, Size: 1}}
	}
	_, _ = unix.Seek(guestStreams, d.Offset, io.SeekStart) // if it is a file
	attr.Env = cmd.Env
	if cmd.Socket != "" {
		socket := "/dev/shm/" + fsx.Base(cmd.Socket) // of gVisor's own, where it can listen
		listener, err := listenAt(socket)
		if err != nil {
			return &startFailure{exitSetupFailed, err.Error()}
		}
		for i := range attr.Env {
			attr.Env[i] = strings.Replace(attr.Env[i], cmd.Socket, socket, 1)
		}
		go d.relay(listener)
	}
	d.pid, failure = forkCommand(d.Request, attr)
	return failure
}

// lendAsDevTTY is for a runsc whose /dev/tty does not work. It makes /dev/tty a link to one more descriptor of the
// terminal, and returns the command's files with that descriptor added.
func lendAsDevTTY(files []uintptr) []uintptr {
	const spare, closed = 250, ^uintptr(0)
	if terminal.Exists() || unix.Unlink("/dev/tty") != nil || unix.Symlink(fsx.FdPath(spare), "/dev/tty") != nil {
		return files
	}
	for len(files) < spare {
		files = append(files, closed)
	}
	return append(files, guestTTY)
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
			unix.Exit(exitSetupFailed)
		}
		switch m := message.(type) {
		case socketAnswer:
			d.answers <- m.Text
		case findGitRequest:
			d.say(report{Looked: true, RunsGit: runsGit()})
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
	if !slices.ContainsFunc(tree, func(p proc.Process) bool { return p.State == proc.Stopped }) {
		_ = unix.Kill(-1, unix.SIGTERM) // as the first process, this reaches only the command's
		_ = unix.Kill(-1, unix.SIGCONT)
		return
	}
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

func (d *guestInit) countTasks() {
	for range time.Tick(40 * time.Millisecond) {
		tasks := 0
		for _, p := range proc.Descendants(os.Getpid()) {
			tasks += p.Threads
		}
		if tasks > d.Guest.Tasks {
			d.end(report{ExitCode: exitSignalled + int(unix.SIGKILL), TooMany: true})
		}
	}
}

// wait collects every process that ends, until the command has ended. In a grace period it waits for all the others
// too.
func (d *guestInit) wait() (exitCode int) {
	for hasEnded := false; !hasEnded || d.graceful.Load(); {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case err == unix.ECHILD:
			return exitCode
		case pid != d.pid:
		case status.Stopped():
			d.say(report{Suspended: true})
		default:
			exitCode = exitCodeOf(status)
			hasEnded = true
		}
	}
	return exitCode
}
