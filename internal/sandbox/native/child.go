//go:build linux

package native

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/cgroup"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"github.com/ws/ws/internal/sandbox/terminal"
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
	ownSession bool // the command leads a session, and is not in its client's process group
	foreground bool
	stoppedBy  string        // the reason for which ws is ending the command
	enforced   cgroup.Counts // when the command started
	socket     string        // see sandbox.Command.Socket
	done       atomic.Bool
	afterwards func() // see guardStreams
	unname     func() // see nameTerminal
	terminal   terminal.Rescue
	left       chan struct{} // closed once the client has been sent the result
	guest      *guest        // nil unless the command is under gVisor; it then has no pid
}

// start starts a client's command with the streams in stdio. If that fails, it sends the client the result at once.
func (in *initProcess) start(client *wire, asked runRequest, stdio []int) *child {
	cmd := asked.Command
	c := &child{
		client:     client,
		foreground: cmd.Foreground,
		ownSession: !cmd.Foreground || client.fd != 0,
		unname:     in.nameTerminal(stdio),
		left:       make(chan struct{}),
		enforced:   cgroup.ReadCounters(in.counters),
	}
	fail := func(code int, problem string) *child {
		c.done.Store(true)
		if c.guest != nil {
			c.guest.close()
		}
		c.afterwards()
		c.unname()
		c.terminal.Finish()
		rawfd.Close(stdio...)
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
	failure := in.spawn(c, asked, stdio)
	in.Unlock()
	in.running.Unlock()
	if failure != nil {
		return fail(failure.code, failure.problem)
	}
	rawfd.Close(stdio...)
	if cmd.Timeout > 0 {
		time.AfterFunc(cmd.Timeout, func() { in.stop(c, sandbox.StopTimeout, 2*time.Second) })
	}
	return c
}

// spawn starts a command and lists it. The caller holds both of init's locks.
func (in *initProcess) spawn(c *child, asked runRequest, stdio []int) *startFailure {
	if in.Guest != nil {
		if err := in.startGuest(c, asked, stdio); err != nil {
			return &startFailure{exitSetupFailed, err.Error()}
		}
		return nil
	}
	if failure := in.spawner.spawn(c, asked, stdio); failure != nil {
		return failure
	}
	in.commands[c.pid] = c
	_ = send(c.client, reply{Event: running})
	in.adopt(c.pid)
	return nil
}

// children lists the running commands, under gVisor or not. The caller holds init's mutex.
func (in *initProcess) children() []*child {
	return slices.AppendSeq(slices.Collect(maps.Values(in.commands)), maps.Keys(in.guests))
}

// adopt is called, with init's mutex held, for each process that init has forked.
func (in *initProcess) adopt(pid int) {
	in.started++
	if in.Limits.Memory > 0 {
		// Or the kernel may pick init, whose memory is more than any one of many small processes.
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	}
	select {
	case in.born <- struct{}{}:
	default:
	}
}

// reap collects every process that ends, orphans too, and tells a client when its foreground command stops.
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
		switch runsc := in.runscs[pid]; {
		case runsc != nil && !status.Stopped():
			delete(in.runscs, pid)
			runsc.end(exitCodeOf(status))
		case c == nil:
		case status.Stopped():
			if c.foreground && (!c.ownSession || status.StopSignal() == unix.SIGSTOP) && !in.isPausing(pid) {
				_ = send(c.client, reply{Event: suspended})
			}
		default:
			delete(in.commands, pid)
			c.done.Store(true)
			go in.finish(c, sandbox.Result{ExitCode: exitCodeOf(status), Usage: usageOf(used)})
		}
		in.Unlock()
	}
}

// finish cleans up after a command that has ended, and sends its client the result. result has the exit status,
// and what the command itself has used.
func (in *initProcess) finish(c *child, result sandbox.Result) {
	in.awaitGrace()
	if c.ownSession && c.guest == nil {
		_ = unix.Kill(-c.pid, unix.SIGKILL) // what it left in the background
	}
	c.afterwards()
	c.unname()
	if c.socket != "" {
		_ = fsx.Disk.Remove(c.socket) // the command may have done that
	}
	c.terminal.Finish()
	mayBeOver := result.Usage.Written > in.Limits.Disk || c.guest != nil // gVisor counts no blocks
	if limit := in.Limits.Disk; limit > 0 && mayBeOver && in.measure().Written > limit {
		// The command ended before the watchdog could notice.
		in.halt(sandbox.StopDisk)
		result.ExitCode = exitSignalled + int(unix.SIGKILL)
	}
	result.Stopped = in.stopReason(c, result.ExitCode != 0)
	in.Lock()
	result.Usage.Memory = max(result.Usage.Memory, in.peak.Memory)
	result.Usage.Written = max(result.Usage.Written, in.peak.Written)
	result.Usage.Tasks = in.peak.Tasks
	in.Unlock()
	if result.Stopped == sandbox.StopTimeout {
		result.ExitCode = exitTimedOut
	}
	in.leave(c.client, result)
	close(c.left)
}

func usageOf(used unix.Rusage) sandbox.Usage {
	return sandbox.Usage{
		Memory:  int64(used.Maxrss) << 10,
		Written: int64(used.Oublock) * rusageBlock,
		CPU:     time.Duration(used.Utime.Nano() + used.Stime.Nano()),
	}
}

func exitCodeOf(status unix.WaitStatus) int {
	if status.Signaled() {
		return exitSignalled + int(status.Signal())
	}
	return status.ExitStatus()
}

// stopReason says why ws ended a command, or returns "" if ws did not.
func (in *initProcess) stopReason(c *child, hasFailed bool) string {
	in.Lock()
	defer in.Unlock()
	if c.stoppedBy != "" || !hasFailed {
		return c.stoppedBy
	}
	return cmp.Or(in.killedBy, cgroup.ReadCounters(in.counters).Since(c.enforced))
}

// stop ends a command and its descendants, after a grace period if there is one.
func (in *initProcess) stop(c *child, reason string, grace time.Duration) {
	signalTree := func(sig unix.Signal) {
		switch {
		case c.done.Load():
		case c.guest != nil && sig == unix.SIGTERM:
			go c.guest.tell(terminateRequest{Reason: reason})
		case c.guest != nil:
			in.killGuest(c)
		default:
			tree := proc.Descendants(c.pid)
			_ = unix.Kill(c.pid, sig)
			for _, p := range tree {
				_ = unix.Kill(p.PID, sig)
			}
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

// groupSignals keeps a command from getting a signal twice. A signal that was sent to the client alone must be passed
// on. A signal that was sent to the client's whole process group has reached the command already. Init is in that group
// too, so it can tell the two apart by whether it has just got the same signal.
type groupSignals struct {
	last sync.Map // when init last got each signal
}

func (g *groupSignals) watch(isPID1 bool) {
	received := make(chan os.Signal, 16)
	terminal.Catch(received, endingSignals...)
	terminal.Catch(received, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !isPID1 {
		terminal.Catch(received, unix.SIGTTIN, unix.SIGTTOU)
	}
	go func() {
		for sig := range received {
			g.last.Store(sig, time.Now())
		}
	}()
}

// deliver passes a signal from a client on to its command, unless the command has had it.
func (g *groupSignals) deliver(c *child, sig unix.Signal) {
	const window = 40 * time.Millisecond
	if c.guest != nil {
		c.guest.tell(signalRequest{int(sig)})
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
