//go:build linux

package native

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// ask sends a request and waits for init's answer. It fails with sandbox.ErrNoAnswer if init is stopped.
func (s *client) ask(request any) (reply, []int, error) {
	if err := send(s.wire, request); err != nil {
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
	return receiveAnswer(s.wire)
}

// suspended reports whether the ws that launched the sandbox is stopped. Init is stopped only by a signal to the whole
// process group, which stops that ws too.
func (s *client) suspended() bool {
	starter, err := unix.GetsockoptUcred(s.wire.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && proc.ThreadState(int(starter.Pid)) == proc.Stopped
}

// Join keeps the sandbox open for a Run. If the sandbox was already ending, Join fails once init has exited.
func (s *client) Join() error {
	answer, _, err := s.ask(joinRequest{})
	s.sharesTerminal = answer.IsGuest
	return err
}

// Query returns what the sandbox is using now.
func (s *client) Query() (sandbox.Usage, error) {
	answer, _, err := s.ask(usageRequest{})
	return answer.Result.Usage, err
}

// Kill ends every process in the sandbox.
func (s *client) Kill(reason string) error { return send(s.wire, killRequest{reason}) }

// Retire ends a warm sandbox, unless it has a command.
func (s *client) Retire() error { return send(s.wire, retireRequest{}) }

// Terminate asks every process to end, and kills those that are left after grace. Init keeps the time, so the task ends
// even if the caller does not wait.
func (s *client) Terminate(ctx context.Context, reason string, grace time.Duration) error {
	if err := send(s.wire, terminateRequest{reason, grace}); err != nil {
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

// Pause stops every process in the sandbox.
func (s *client) Pause(onlyIfIdle bool) (resume func(), _ error) {
	answer, _, err := s.ask(pauseRequest{onlyIfIdle})
	if answer.Failure == sandbox.ErrNotIdle.Error() {
		return nil, sandbox.ErrNotIdle
	}
	isGone := err != nil && answer.Failure == "" && err != sandbox.ErrNoAnswer && err != errProtocol
	if isGone || answer.Failure == sandbox.ErrEnding.Error() {
		return nil, sandbox.ErrEnding
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = send(s.wire, resumeRequest{}) }, nil // if init is gone, so are the processes
}

// RunsGit reports whether any of the paused processes is a git at work.
func (s *client) RunsGit() (bool, error) {
	answer, _, err := s.ask(findGitRequest{})
	return answer.RunsGit, err
}

// OpenFiles returns the files that the paused processes under gVisor have open.
func (s *client) OpenFiles() (*sandbox.OpenFiles, error) {
	answer, _, err := s.ask(openFilesRequest{})
	return answer.Open, err
}

// Announce wakes the commands under gVisor that watch some paths.
func (s *client) Announce(paths []string) error { return send(s.wire, announceRequest{paths}) }

// Release has gVisor close what it holds in some directories for the commands that watch them.
func (s *client) Release(dirs []string) error { return send(s.wire, releaseRequest{Dirs: dirs}) }

// Overlay opens the top directory of the overlay at a path.
func (s *client) Overlay(path string) (*os.File, error) {
	_, fds, err := s.ask(overlayRequest{path})
	return receivedFile(path, fds, err)
}

// receivedFile returns the one descriptor that came with an answer, unless the request failed with err.
func receivedFile(name string, fds []int, err error) (*os.File, error) {
	if err != nil || len(fds) == 0 {
		return nil, cmp.Or(err, error(unix.EMFILE)) // the kernel drops a descriptor that there is no room for
	}
	return os.NewFile(uintptr(fds[0]), name), nil
}

// Refresh makes the overlays look the real files up again.
func (s *client) Refresh(except ...string) error {
	_, _, err := s.ask(refreshRequest{except})
	return err
}

// Forward listens at one more address in the sandbox, for the clients of its commands to serve.
func (s *client) Forward(address sandbox.Address) error {
	_, _, err := s.ask(forwardRequest{address})
	return err
}

// Published lists the ports of the commands whose clients are still there.
func (s *client) Published() ([]sandbox.Port, error) {
	answer, _, err := s.ask(portsRequest{})
	return answer.Published, err
}

// Dial connects to an address in the sandbox's network. A socket belongs for good to the network in which it was made.
// So init only makes the socket, the client connects it, and init never waits for a server.
func (s *client) Dial(ctx context.Context, address sandbox.Address) (*os.File, error) {
	family, remote := socketAddress(address)
	socket, err := s.askForSocket(ctx, family)
	if err != nil {
		return nil, err
	}
	if err := connect(ctx, socket, remote); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// askForSocket has init answer on a new connection, since Run may be reading the usual one.
func (s *client) askForSocket(ctx context.Context, family int) (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	err = send(s.wire, socketRequest{family}, pair[1])
	unix.Close(pair[1])
	if err != nil {
		return nil, err
	}
	if err := awaitEvent(ctx, pair[0], unix.POLLIN); err != nil {
		return nil, err
	}
	_, fds, err := receiveAnswer(newWire(pair[0]))
	return receivedFile("socket", fds, err)
}

func connect(ctx context.Context, socket *os.File, remote unix.Sockaddr) error {
	fd := rawfd.Of(socket)
	if err := unix.Connect(fd, remote); err != unix.EINPROGRESS {
		return err
	}
	if err := awaitEvent(ctx, fd, unix.POLLOUT); err != nil {
		return err
	}
	failure, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if failure != 0 {
		return unix.Errno(failure)
	}
	return err
}

// awaitEvent returns when fd is ready or broken, or fails when ctx ends.
func awaitEvent(ctx context.Context, fd int, event int16) error {
	const patience = 50 // milliseconds
	for ctx.Err() == nil {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, patience)
		if ready > 0 {
			return nil
		}
	}
	return ctx.Err()
}
