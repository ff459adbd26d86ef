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
	"golang.org/x/sys/unix"
)

// deputy is the first process under gVisor. It starts one command, and stands in for init beside it.
type deputy struct {
	commission
	init      *wire
	pid       int
	hasTTY    bool
	graceful  atomic.Bool // the command's children are to get their time
	answers   chan string
	reporting sync.Mutex
}

// The descriptors that runsc passes on.
const (
	deputyLine    = 3
	deputyStreams = 4 // and the next two
	deputyTTY     = 0
)

func runDeputy() {
	for fd := deputyLine; fd < deputyStreams+3; fd++ {
		unix.CloseOnExec(fd)
	}
	d := &deputy{init: newWire(deputyLine), answers: make(chan string, 1)}
	var err error
	d.commission, _, err = receive[commission](d.init)
	if err != nil {
		unix.Exit(exitSetupFailed)
	}
	if failure := d.start(); failure != nil {
		d.end(report{ExitCode: failure.code, Problem: failure.problem})
	}
	go d.obey()
	if d.Guest.Tasks > 0 {
		go d.countTasks()
	}
	d.end(report{ExitCode: d.wait()})
}

func (d *deputy) say(r report) {
	d.reporting.Lock()
	defer d.reporting.Unlock()
	_ = json.NewEncoder(borrowed(deputyLine)).Encode(r) // if init is gone, so is gVisor in a moment
}

func (d *deputy) end(r report) {
	r.Ended = true
	r.Offset, _ = unix.Seek(deputyStreams, 0, io.SeekCurrent) // only a file has one
	d.say(r)
	unix.Exit(0)
}

func (d *deputy) start() (failure *startFailure) {
	cmd := d.Request.Command
	d.hasTTY = slices.Contains(d.IsTerminal, true)
	attr := &syscall.ProcAttr{
		Dir: cmd.Dir,
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: d.hasTTY, Ctty: deputyTTY},
	}
	for i, isTerminal := range d.IsTerminal {
		fd := deputyStreams + i
		if isTerminal {
			fd = deputyTTY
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
	_, _ = unix.Seek(deputyStreams, d.Offset, io.SeekStart) // if it is a file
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

// lendAsDevTTY is for a runsc whose /dev/tty doesn't work. It makes that a link to one more descriptor of the terminal.
func lendAsDevTTY(files []uintptr) []uintptr {
	const spare, closed = 250, ^uintptr(0)
	if fd, err := openTerminal(); err == nil {
		unix.Close(fd)
		return files
	}
	if unix.Unlink("/dev/tty") != nil || unix.Symlink(fsx.FdPath(spare), "/dev/tty") != nil {
		return files
	}
	for len(files) < spare {
		files = append(files, closed)
	}
	return append(files, deputyTTY)
}

// relay takes each question at the command's socket to init, and brings back the answer.
func (d *deputy) relay(listener int) {
	for {
		client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		question, _ := io.ReadAll(io.LimitReader(borrowed(client), longestQuestion)) // or what there is of it
		d.say(report{Asks: true, Question: question})
		_ = unix.Send(client, []byte(<-d.answers), unix.MSG_NOSIGNAL) // it may have gone
		unix.Close(client)
	}
}

func (d *deputy) obey() {
	for {
		asked, _, err := receive[request](d.init)
		switch {
		case err != nil:
			unix.Exit(exitSetupFailed)
		case asked.Answers:
			d.answers <- asked.Answer
		case asked.FindGit:
			d.say(report{Looked: true, RunsGit: runsGit()})
		case asked.Terminate != "":
			d.graceful.Store(true)
			terminateAll()
		case asked.Signal != 0:
			d.deliver(unix.Signal(asked.Signal))
		}
	}
}

// terminateAll sends SIGTERM to the command's processes, and wakes those that are stopped. Those come
// first: gVisor hangs up on a whole process group if its leader ends while any member is stopped.
func terminateAll() {
	tree := descendants(os.Getpid())
	if !slices.ContainsFunc(tree, func(p process) bool { return p.isStopped }) {
		_ = unix.Kill(-1, unix.SIGTERM) // as the first process, this reaches only the command's
		_ = unix.Kill(-1, unix.SIGCONT)
		return
	}
	for _, p := range slices.Backward(tree) {
		if p.isStopped {
			_ = unix.Kill(p.pid, unix.SIGTERM) // any may have ended
			_ = unix.Kill(p.pid, unix.SIGCONT)
		}
	}
	for _, p := range tree {
		if !p.isStopped {
			_ = unix.Kill(p.pid, unix.SIGTERM)
		}
	}
}

// deliver sends what a terminal would to the job in the foreground, and all else to the command.
func (d *deputy) deliver(sig unix.Signal) {
	group := d.pid
	isTyped := slices.Contains([]unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}, sig)
	if job, err := unix.IoctlGetUint32(deputyTTY, unix.TIOCGPGRP); err == nil && isTyped && job > 1 {
		group = int(job)
	}
	_ = unix.Kill(-group, sig) // it may have ended
}

func (d *deputy) countTasks() {
	for range time.Tick(40 * time.Millisecond) {
		tasks := 0
		for _, p := range descendants(os.Getpid()) {
			tasks += p.threads
		}
		if tasks > d.Guest.Tasks {
			d.end(report{ExitCode: exitSignalled + int(unix.SIGKILL), TooMany: true})
		}
	}
}

// wait collects every process that ends, until the command has.
func (d *deputy) wait() (exitCode int) {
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
