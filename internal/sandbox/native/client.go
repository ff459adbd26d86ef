//go:build linux

package native

import (
	"fmt"
	"os"
	"os/signal"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/cgroup"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// client is a connection to init. It is the sandbox.Sandbox of all three runtimes, and that interface documents its
// methods.
type client struct {
	wire           *wire
	pid            int // of init, if this process launched it
	cgroup         *cgroup.Group
	joined         bool // this process attached to a sandbox that another client launched
	foreground     bool
	namespaces     bool
	sharesTerminal bool         // the command needs no relay although it has joined, as it is under gVisor
	guest          *guestOrders // nil unless this process launched the sandbox for gVisor
	held           []int        // the descriptors from Hold
	// signals gets the signals that are sent to a client in the foreground, from Setup or Run on.
	signals chan os.Signal
}

// Pid returns the id of init.
func (s *client) Pid() int { return s.pid }

// Hold adds descriptors to those that go to init with its orders.
func (s *client) Hold(files ...*os.File) {
	for _, file := range files {
		s.held = append(s.held, rawfd.Of(file))
	}
}

// Setup sends init its orders, and puts init in a cgroup while init builds the view.
func (s *client) Setup(spec sandbox.Spec, control string, lock int, meanwhile func()) (sandbox.Gaps, error) {
	if s.namespaces {
		spec.Mounts = mounts.CoverSockets(spec.Mounts)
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
		err = send(s.wire, orders{spec, s.guest, os.Geteuid()}, append([]int{listener, lock, notes}, s.held...)...)
		unix.Close(notes)
	}
	unix.Close(listener)
	if err != nil {
		return sandbox.Gaps{}, fmt.Errorf("starting the sandbox: %w", err)
	}
	s.cgroup = cgroup.New(s.pid, spec.Limits)
	// The first signal handler is slow to set up, so that happens while init mounts.
	if s.foreground {
		s.catch(false)
	}
	meanwhile()
	gaps, err := s.awaitReady(spec.Limits.CPUs)
	if err != nil || s.cgroup == nil {
		return gaps, err
	}
	gaps.Cgroup = s.cgroup.Problem
	counters := s.cgroup.Counters()
	defer rawfd.Close(counters...)
	return gaps, send(s.wire, countersRequest{}, counters...)
}

// awaitReady returns init's answer to Setup.
func (s *client) awaitReady(cpus float64) (sandbox.Gaps, error) {
	answer, _, err := receiveAnswer(s.wire)
	switch {
	case answer.Mount != "":
		return sandbox.Gaps{}, &sandbox.MountError{Path: answer.Mount, Cause: answer.Failure}
	case answer.Failure != "":
		return sandbox.Gaps{}, err
	case err != nil:
		return sandbox.Gaps{}, fmt.Errorf("starting the sandbox: %w", err)
	case cpus != float64(int(cpus)) && !s.cgroup.Has("cpu"):
		return sandbox.Gaps{}, fmt.Errorf(
			"a limit of %g CPUs needs a cgroup, and none is delegated to this user; whole numbers work without", cpus)
	}
	return answer.Gaps, nil
}

// Exceeded names a limit that the sandbox's cgroup has enforced.
func (s *client) Exceeded() string { return s.cgroup.Exceeded() }

// Enforcer says whether a cgroup or only resource limits back up the watchdog.
func (s *client) Enforcer() string {
	if s.cgroup.Has("memory") || s.cgroup.Has("pids") {
		return s.cgroup.Kind + " and a watchdog"
	}
	return "rlimits and a watchdog"
}

// Close lets go of the sandbox. If no other client holds the sandbox, it ends.
func (s *client) Close() {
	s.release()
	go s.reap()
}

// Wait is Close for the last client: it returns once the mounts are gone, so that they can be made again. A caller in
// the foreground is about to exit, and waits only if it has a cgroup to remove.
func (s *client) Wait() {
	if s.foreground && s.cgroup == nil {
		s.Close()
		return
	}
	s.release()
	s.reap()
}

func (s *client) release() {
	unix.Close(s.wire.fd)
	if s.signals != nil {
		signal.Stop(s.signals)
	}
}

// reap waits for init, if this process launched it, and then removes the cgroup.
func (s *client) reap() {
	for s.pid != 0 {
		if _, err := unix.Wait4(s.pid, nil, 0, nil); err != unix.EINTR {
			s.cgroup.Remove()
			return
		}
	}
}
