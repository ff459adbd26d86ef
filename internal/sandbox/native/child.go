//go:build linux

package native

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// Exit statuses, as shells and timeout(1) give them.
const (
	exitTimedOut    = 124
	exitSetupFailed = 125
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignalled   = 128 // plus the signal's number
)

// rusageBlock is the unit of the blocks that getrusage(2) counts.
const rusageBlock = 512

// child is a client's command, as init sees it.
type child struct {
	pid        int
	client     *wire
	ownSession bool
	foreground bool
	stoppedBy  string
	enforced   enforced // when it started
	socket     string   // the path of its own, if it has one
	done       atomic.Bool
	afterwards func()
	terminal   terminalRescue
	left       chan struct{}
	guest      *guest // nil unless it is under gVisor; pid is then runsc's
}

func (in *initProcess) start(client *wire, asked request, stdio []int) *child {
	cmd := asked.Command
	c := &child{
		client:     client,
		foreground: cmd.Foreground,
		ownSession: !cmd.Foreground || client.fd != 0 || in.Guest != nil,
		left:       make(chan struct{}),
		enforced:   readCounters(in.counters),
	}
	fail := func(code int, problem string) *child {
		c.done.Store(true)
		if c.guest != nil {
			c.guest.close()
		}
		c.afterwards()
		c.terminal.finish()
		closeAll(stdio)
		in.leave(client, sandbox.Result{ExitCode: code, Problem: problem})
		close(c.left)
		return c
	}
	var err error
	c.afterwards, err = in.guardStreams(stdio)
	if err != nil {
		return fail(exitSetupFailed, err.Error())
	}
	var listeners []int
	if cmd.Socket != "" {
		socket, err := listenAt(cmd.Socket)
		if err != nil {
			return fail(exitSetupFailed, err.Error())
		}
		defer unix.Close(socket)
		listeners = append(listeners, socket)
		c.socket = cmd.Socket
	}
	if len(cmd.Proxy) > 0 {
		proxy, port, err := listen(anyLoopbackPort)
		if err != nil {
			return fail(exitSetupFailed, "starting the proxy: "+err.Error())
		}
		defer unix.Close(proxy)
		listeners = append(listeners, proxy)
		address := fmt.Sprint("127.0.0.1:", port)
		for _, setting := range cmd.Proxy {
			cmd.Env = append(cmd.Env, strings.ReplaceAll(setting, sandbox.ProxyAddress, address))
		}
	}
	in.running.Lock()
	in.Lock() // so that reap can't see the command end before it is listed
	if listeners = append(listeners, in.forwarded...); len(listeners) > 0 {
		_ = send(client, reply{Event: started}, listeners...) // if the client is gone, serve finds out
	}
	failure := in.spawner.spawn(c, asked, stdio)
	if failure == nil {
		in.commands[c.pid] = c
	}
	in.Unlock()
	in.running.Unlock()
	if failure != nil {
		return fail(failure.code, failure.problem)
	}
	closeAll(stdio)
	if in.Limits.Memory > 0 {
		// Or the kernel may pick init, whose memory is more than any one of many small processes.
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", c.pid), []byte("1000"), 0)
	}
	select {
	case in.born <- struct{}{}:
	default:
	}
	if cmd.Timeout > 0 {
		time.AfterFunc(cmd.Timeout, func() { in.stop(c, sandbox.StopTimeout, 2*time.Second) })
	}
	return c
}

// reap collects every process that ends, orphans too.
func (in *initProcess) reap() {
	for {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, &used)
		if err == unix.ECHILD {
			<-in.born
			continue
		}
		in.Lock()
		c := in.commands[pid]
		switch {
		case c == nil:
		case status.Stopped():
			if c.foreground && (!c.ownSession || status.StopSignal() == unix.SIGSTOP) && !in.isPausing(pid) {
				_ = send(c.client, reply{Event: suspended})
			}
		default:
			delete(in.commands, pid)
			c.done.Store(true)
			go in.finish(c, status, used)
		}
		in.Unlock()
	}
}

func (in *initProcess) finish(c *child, status unix.WaitStatus, used unix.Rusage) {
	result := sandbox.Result{ExitCode: exitCodeOf(status)}
	if c.guest != nil {
		result = c.guest.finish(result.ExitCode, in.stopReason(c, true) != "")
	}
	in.awaitGrace()
	if c.ownSession {
		_ = unix.Kill(-c.pid, unix.SIGKILL) // what it left in the background
	}
	c.afterwards()
	if c.socket != "" {
		_ = fsx.Disk.Remove(c.socket) // the command may have done that
	}
	c.terminal.finish()
	output := int64(used.Oublock) * rusageBlock
	if limit := in.Limits.Disk; limit > 0 && output > limit && in.measure(true).Written > limit {
		// It was over before the watchdog looked.
		in.killAll(sandbox.StopDisk)
		result.ExitCode = exitSignalled + int(unix.SIGKILL)
	}
	result.Stopped = cmp.Or(result.Stopped, in.stopReason(c, result.ExitCode != 0))
	in.Lock()
	result.Usage = in.peak
	in.Unlock()
	if result.Stopped == sandbox.StopTimeout {
		result.ExitCode = exitTimedOut
	}
	result.Usage.Memory = max(result.Usage.Memory, int64(used.Maxrss)<<10)
	result.Usage.Written = max(result.Usage.Written, output)
	result.Usage.CPU = time.Duration(used.Utime.Nano() + used.Stime.Nano())
	in.leave(c.client, result)
	close(c.left)
}

func exitCodeOf(status unix.WaitStatus) int {
	if status.Signaled() {
		return exitSignalled + int(status.Signal())
	}
	return status.ExitStatus()
}

// stopReason says why ws ended a command; "" if it did not.
func (in *initProcess) stopReason(c *child, hasFailed bool) string {
	in.Lock()
	defer in.Unlock()
	if c.stoppedBy != "" || !hasFailed {
		return c.stoppedBy
	}
	return cmp.Or(in.killedBy, readCounters(in.counters).since(c.enforced))
}

// stop ends a command and its descendants, after a grace period if there is one.
func (in *initProcess) stop(c *child, reason string, grace time.Duration) {
	signalTree := func(sig unix.Signal) {
		if c.done.Load() {
			return
		}
		if c.guest != nil && sig == unix.SIGTERM {
			c.guest.tell(request{Terminate: reason})
			return
		}
		tree := descendants(c.pid)
		_ = unix.Kill(c.pid, sig)
		for _, p := range tree {
			_ = unix.Kill(p.pid, sig)
		}
	}
	in.Lock()
	if c.stoppedBy == "" && !c.done.Load() {
		c.stoppedBy = reason
	}
	in.Unlock()
	if grace > 0 {
		signalTree(unix.SIGTERM)
		time.Sleep(grace)
	}
	signalTree(unix.SIGKILL)
}

// groupSignals tells a signal that was sent to the caller alone, and must be
// passed on, from one sent to the whole process group, which the command has had.
// Init is in that group too.
type groupSignals struct{ last sync.Map }

func (g *groupSignals) watch(isPID1 bool) {
	received := make(chan os.Signal, 16)
	notify(received, endingSignals...)
	notify(received, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !isPID1 {
		notify(received, unix.SIGTTIN, unix.SIGTTOU)
	}
	go func() {
		for sig := range received {
			g.last.Store(sig, time.Now())
		}
	}()
}

func (g *groupSignals) deliver(c *child, sig unix.Signal) {
	const window = 40 * time.Millisecond
	if c.guest != nil {
		c.guest.tell(request{Signal: int(sig)})
		return
	}
	target := -c.pid
	if !c.ownSession {
		if sig == unix.SIGWINCH {
			return
		}
		time.Sleep(window)
		if when, ok := g.last.Load(sig); ok && time.Since(when.(time.Time)) < 5*window {
			return
		}
		target = c.pid
	} else if sig == unix.SIGTSTP {
		sig = unix.SIGSTOP // a session leader's group is orphaned, and ignores the former
	}
	if !c.done.Load() {
		_ = unix.Kill(target, sig)
	}
}
