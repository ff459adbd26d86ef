//go:build linux

package native

import (
	"os"
	"time"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/terminal"
	"golang.org/x/sys/unix"
)

// serve handles one client's requests until the client goes away. holding says whether the client already counts among
// those that keep the sandbox open.
func (in *initProcess) serve(client *wire, holding bool) {
	defer in.published.Delete(client)
	defer unix.Close(client.fd)
	var own *child    // the client's command
	var resume func() // ends the client's pause
	for {
		request, fds, err := receive[any](client)
		if _, resumes := request.(resumeRequest); resume != nil && (err != nil || resumes) {
			resume()
			resume = nil
		}
		if err != nil {
			in.drop(client, own, holding, err)
			return
		}
		switch r := request.(type) {
		case joinRequest:
			holding = in.hold()
			if holding {
				_ = send(client, reply{IsGuest: in.Guest != nil})
			}
		case runRequest:
			in.published.Store(client, r.Command.Published)
			own = in.start(client, r, fds)
		case terminal.Note:
			own.terminal.Learn(r, fds)
		case signalRequest:
			go in.signals.deliver(own, unix.Signal(r.Signal))
		case stopRequest:
			go in.stop(own, r.Reason, 0)
		case killRequest:
			in.halt(r.Reason)
		case terminateRequest:
			in.terminate(r)
			answer(client, nil)
		case retireRequest:
			in.retire()
		case pauseRequest:
			if resume == nil {
				resume, err = in.pause(r.OnlyIfIdle)
				answer(client, err)
			}
		case findGitRequest:
			_ = send(client, reply{RunsGit: in.census.RunsGit || runsGit(proc.Descendants(os.Getpid()))})
		case openFilesRequest:
			_ = send(client, reply{Open: in.census.openFiles()})
		case announceRequest:
			go in.announce(r.Paths) // which waits for the end of the client's pause
		case releaseRequest:
			in.release(r.Dirs)
		case usageRequest:
			_ = send(client, reply{Result: sandbox.Result{Usage: in.measure()}})
		case countersRequest:
			in.counters = fds
		case overlayRequest:
			top, err := in.view.Overlay(r.Path)
			answer(client, err, top)
		case refreshRequest:
			answer(client, in.view.Refresh(r.Except))
		case socketRequest:
			in.giveSocket(r.Family, fds)
		case forwardRequest:
			answer(client, in.forward(r.Address))
		case portsRequest:
			_ = send(client, reply{Published: in.listPublished()})
		}
	}
}

// drop ends what a client leaves behind when reading from it has failed with err. own is its command, or nil.
func (in *initProcess) drop(client *wire, own *child, holding bool, err error) {
	switch {
	case own != nil:
		own.terminal.Abandon()
		in.stop(own, "abandoned", 0)
		<-own.left
	case holding:
		in.leave(client, sandbox.Result{})
	case err == errProtocol:
		answer(client, err) // the client can't read this reply either, and so learns that the versions differ
	}
}

// hold counts one more client, unless the sandbox is already ending.
func (in *initProcess) hold() bool {
	in.Lock()
	defer in.Unlock()
	if !in.ending {
		in.clients++
	}
	return !in.ending
}

// leave tells a client how its command ended, and stops counting the client. The last to leave ends the sandbox.
func (in *initProcess) leave(client *wire, result sandbox.Result) {
	in.running.Lock()
	in.Lock()
	in.clients--
	in.answering.Add(1)
	if client == in.warmClient {
		in.warmClient = nil
	}
	result.Synced = in.synced.Load() || in.spawner.listener < 0
	result.Last = in.clients == 0
	result.Idle = in.clients == 1 && in.warmClient != nil
	in.ending = in.ending || result.Last
	in.Unlock()
	if result.Last || result.Idle {
		in.reportFIFOs(&result)
	}
	if result.Idle {
		in.startAfresh()
	}
	in.running.Unlock()
	if result.Last {
		// Only when nothing can write any more may the changes be sealed.
		in.endProcesses()
		in.view.StopCopyUps()
	}
	_ = send(client, reply{Event: exited, Result: result}) // the client may be gone
	in.answering.Done()
	if result.Last {
		in.answering.Wait() // a client that got no answer would take itself for the last, and seal too
		unix.Exit(0)        // os.Exit would first run the hooks of coverage and the race detector, which take a second
	}
}

// endProcesses kills processes until init has no child left.
func (in *initProcess) endProcesses() {
	for pause := 50 * time.Microsecond; hasChildren(); pause = min(2*pause, 20*time.Millisecond) {
		in.killAll("")
		time.Sleep(pause)
	}
}

// startAfresh makes a warm sandbox look new to the next command.
func (in *initProcess) startAfresh() {
	in.endProcesses()
	in.Lock()
	defer in.Unlock()
	in.killedBy = ""
	in.synced.Store(false)
	in.peak = sandbox.Usage{}
}

// retire ends a warm sandbox that has no command. It does not rely on the client that keeps the sandbox warm, which may
// be suspended.
func (in *initProcess) retire() {
	in.Lock()
	warmClient := in.warmClient
	isIdle := warmClient != nil && in.clients == 1
	in.ending = in.ending || isIdle
	in.Unlock()
	if isIdle {
		_ = unix.Shutdown(warmClient.fd, unix.SHUT_RD) // serve then takes that client for gone
	}
}

func hasChildren() bool {
	return unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) != unix.ECHILD
}

// blame records why every process is being killed. The first reason that is given becomes the commands' Result.Stopped.
func (in *initProcess) blame(reason string) {
	in.Lock()
	defer in.Unlock()
	if in.killedBy == "" {
		in.killedBy = reason
	}
}

// killAll kills every process in the sandbox.
func (in *initProcess) killAll(reason string) {
	in.blame(reason)
	in.Lock()
	if in.kernel != nil {
		in.kernel.isGone.Store(true)
	}
	in.Unlock()
	in.signalAll(unix.SIGKILL)
}

func (in *initProcess) signalAll(sig unix.Signal) {
	if in.namespaces {
		_ = unix.Kill(-1, sig) // as PID 1 of a namespace, this reaches only what is in it
		return
	}
	for _, p := range proc.Descendants(os.Getpid()) {
		_ = unix.Kill(p.PID, sig)
	}
}

// terminate sends every process SIGTERM, and kills those that are left when the grace period is over.
func (in *initProcess) terminate(r terminateRequest) {
	deadline := time.Now().Add(r.Grace)
	in.Lock()
	in.graces++
	for _, c := range in.children() {
		if c.stoppedBy == "" {
			c.stoppedBy = r.Reason // even if it then exits with 0, it did not finish
		}
		if c.guest != nil {
			go c.guest.tell(r)
		}
	}
	in.Unlock()

	if in.Guest == nil {
		in.signalAll(unix.SIGTERM)
		in.signalAll(unix.SIGCONT) // a stopped process can't act on the first
	}
	for in.hasTasks() && time.Now().Before(deadline) {
		time.Sleep(gracePause)
	}
	in.halt(r.Reason)

	in.Lock()
	in.graces--
	in.Unlock()
}

// hasTasks reports whether any command, or any process that a command started, is left.
func (in *initProcess) hasTasks() bool {
	if in.Guest == nil {
		return hasChildren()
	}
	in.Lock()
	defer in.Unlock()
	return len(in.guests) > 0 // in a grace period, each guest init waits for all of its command's processes
}

const gracePause = 5 * time.Millisecond

// awaitGrace waits until no grace period is running. Handling the end of a command kills what the command started, and
// those processes must get their time: a shell dies at once on SIGTERM, while its children may not.
func (in *initProcess) awaitGrace() {
	for in.inGrace() {
		time.Sleep(gracePause)
	}
}

func (in *initProcess) inGrace() bool {
	in.Lock()
	defer in.Unlock()
	return in.graces > 0
}
