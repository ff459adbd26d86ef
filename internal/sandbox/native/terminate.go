//go:build linux

package native

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Terminate asks every process to end, and kills those that are left after grace.
// Init keeps the time, so the task ends even if the caller doesn't stay.
func (s *client) Terminate(ctx context.Context, reason string, grace time.Duration) error {
	if err := send(s.wire, request{Terminate: reason, Grace: grace}); err != nil {
		return err
	}
	const slack = time.Second // an init that is stopped never answers
	waiting, cancel := context.WithDeadline(ctx, time.Now().Add(grace).Add(slack))
	defer cancel()
	if err := awaitEvent(waiting, s.wire.fd, unix.POLLIN); err != nil {
		return err
	}
	_, _, _ = receive[reply](s.wire) // an init that has exited is as good an answer
	return nil
}

// terminate is init's half of Terminate.
func (in *initProcess) terminate(client *wire, reason string, grace time.Duration) {
	deadline := time.Now().Add(grace)
	in.Lock()
	in.graces++
	for _, c := range in.commands {
		if c.stoppedBy == "" {
			c.stoppedBy = reason // even if it then exits with 0, it did not finish
		}
		if c.guest != nil {
			go c.guest.tell(request{Terminate: reason})
		}
	}
	in.Unlock()

	if in.Guest == nil {
		in.signalAll(unix.SIGTERM)
		in.signalAll(unix.SIGCONT) // a stopped process can't act on the first
	}
	for hasChildren() && time.Now().Before(deadline) {
		time.Sleep(gracePause)
	}
	in.killAll(reason)

	in.Lock()
	in.graces--
	in.Unlock()
	_ = send(client, reply{Event: ready}) // it may be gone
}

const gracePause = 5 * time.Millisecond

// awaitGrace holds back the end of a command, which would kill what it started, until
// those processes have had their time. A shell dies at once on SIGTERM, and its children may not.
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

func (in *initProcess) signalAll(sig unix.Signal) {
	if in.namespaces {
		_ = unix.Kill(-1, sig) // as PID 1 of a namespace, this reaches only what is in it
		return
	}
	for _, p := range descendants(os.Getpid()) {
		_ = unix.Kill(p.pid, sig)
	}
}
