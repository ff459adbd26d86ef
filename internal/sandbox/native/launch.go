//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// client is the sandbox.Sandbox of all these runtimes.
type client struct {
	wire               *wire
	pid                int // of init, if this process launched it
	cgroup             *cgroup
	joined, foreground bool
	namespaces         bool
	sharesTerminal     bool         // although it has joined
	guest              *guestOrders // nil unless it has launched one for gVisor
	// signals gets the caller's, from Setup or Run on, if it is in the foreground.
	signals chan os.Signal
}

func launch(o boot.Options) (*client, error) {
	started, err := boot.Start(o)
	if err != nil {
		return nil, err
	}
	return &client{
		wire:       newWire(started.Socket),
		pid:        started.Pid,
		foreground: o.Foreground,
		namespaces: o.Namespaces,
	}, nil
}

// Setup builds the sandbox. Others can Join it at the socket path control. Init
// keeps the descriptor lock open for as long as a command may write.
// meanwhile is called while init is busy.
func (s *client) Setup(spec sandbox.Spec, control string, lock int, meanwhile func()) (sandbox.Gaps, error) {
	if s.namespaces {
		spec.Mounts = coverSockets(spec.Mounts)
	}
	if s.guest != nil {
		s.guest.allowFor(&spec.Limits)
	}
	listener, err := listenAt(control)
	if err != nil {
		return sandbox.Gaps{}, err
	}
	notes, err := unix.Open(fsx.Parent(control), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		err = send(s.wire, orders{spec, s.guest, os.Geteuid()}, listener, lock, notes)
		unix.Close(notes)
	}
	unix.Close(listener)
	if err != nil {
		return sandbox.Gaps{}, fmt.Errorf("starting the sandbox: %w", err)
	}
	s.cgroup = newCgroup(s.pid, spec.Limits)
	// The first signal handler is slow to set up, so that happens while init mounts.
	if s.foreground {
		s.catch(false)
	}
	meanwhile()
	gaps, err := s.awaitReady(spec.Limits.CPUs)
	if err != nil || s.cgroup == nil {
		return gaps, err
	}
	gaps.Cgroup = s.cgroup.problem
	counters := s.cgroup.counters()
	defer closeAll(counters)
	return gaps, send(s.wire, request{Counters: true}, counters...)
}

// awaitReady returns init's answer to Setup.
func (s *client) awaitReady(cpus float64) (sandbox.Gaps, error) {
	answer, _, err := receive[reply](s.wire)
	switch {
	case err != nil:
		return sandbox.Gaps{}, fmt.Errorf("starting the sandbox: %w", err)
	case answer.Mount != "":
		return sandbox.Gaps{}, &sandbox.MountError{Path: answer.Mount, Cause: answer.Failure}
	case answer.Failure != "":
		return sandbox.Gaps{}, errors.New(answer.Failure)
	case cpus != float64(int(cpus)) && !s.cgroup.has("cpu"):
		return sandbox.Gaps{}, fmt.Errorf(
			"a limit of %g CPUs needs a cgroup, and none is delegated to this user; whole numbers work without", cpus)
	}
	return answer.Gaps, nil
}

// Join keeps the sandbox open for a Run. It fails once a sandbox that was
// already ending is gone.
func (s *client) Join() error {
	answer, err := s.ask(request{Hold: true})
	s.sharesTerminal = answer.IsGuest
	return err
}

// Query returns what the sandbox is using now.
func (s *client) Query() (sandbox.Usage, error) {
	answer, err := s.ask(request{Query: true})
	return answer.Result.Usage, err
}

func (s *client) ask(question request) (reply, error) {
	answer, _, err := s.askForFiles(question)
	return answer, err
}

func (s *client) askForFiles(question request) (reply, []int, error) {
	if err := send(s.wire, question); err != nil {
		return reply{}, nil, err
	}
	const patience = 500 // milliseconds
	for {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.wire.fd), Events: unix.POLLIN}}, patience)
		if ready > 0 {
			break
		}
		if s.suspended() {
			return reply{}, nil, sandbox.ErrNoAnswer
		}
	}
	return receive[reply](s.wire)
}

// suspended reports whether the ws that started the sandbox is stopped. Only a signal to their whole group stops init.
func (s *client) suspended() bool {
	starter, err := unix.GetsockoptUcred(s.wire.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && fsx.Stopped(int(starter.Pid))
}

// Kill ends every process in the sandbox.
func (s *client) Kill(reason string) error { return send(s.wire, request{Kill: reason}) }

// Retire ends a warm sandbox, unless it has a command.
func (s *client) Retire() error { return send(s.wire, request{Retire: true}) }

// Exceeded names a limit that the sandbox's cgroup has enforced.
func (s *client) Exceeded() string { return s.cgroup.exceeded() }

// Close lets go of the sandbox. If nobody else holds it, that ends it.
func (s *client) Close() {
	s.release()
	if s.pid != 0 {
		go s.reap()
	}
}

// Wait is Close for the last client: it returns once the mounts are gone, so that
// they can be made again. A foreground caller is about to exit, and needn't wait.
func (s *client) Wait() {
	if s.foreground && s.cgroup == nil {
		s.Close()
		return
	}
	s.release()
	if s.pid != 0 {
		s.reap()
	}
}

func (s *client) release() {
	unix.Close(s.wire.fd)
	if s.signals != nil {
		signal.Stop(s.signals)
	}
}

func (s *client) reap() {
	for {
		if _, err := unix.Wait4(s.pid, nil, 0, nil); err != unix.EINTR {
			s.cgroup.remove()
			return
		}
	}
}
