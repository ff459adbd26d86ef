//go:build linux

package native

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// Dial connects to an address in the sandbox's network. A socket belongs for good to the
// network in which it was made, so init only makes it, and never waits for a server.
func (s *client) Dial(ctx context.Context, address sandbox.Address) (*os.File, error) {
	family, remote := socketAddress(address)
	fd, err := s.askForSocket(ctx, family)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "socket")
	if err := connect(ctx, socket, remote); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// askForSocket has init answer on a line of its own, since Run may be reading the usual one.
func (s *client) askForSocket(ctx context.Context, family int) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[0])
	err = send(s.wire, request{Socket: family}, pair[1])
	unix.Close(pair[1])
	if err != nil {
		return -1, err
	}
	if err := awaitEvent(ctx, pair[0], unix.POLLIN); err != nil {
		return -1, err
	}
	answer, fds, err := receive[reply](newWire(pair[0]))
	switch {
	case err != nil:
		return -1, err
	case answer.Failure != "":
		return -1, errors.New(answer.Failure)
	case len(fds) == 0:
		return -1, unix.EMFILE // the kernel drops a descriptor that there is no room for
	}
	return fds[0], nil
}

func connect(ctx context.Context, socket *os.File, remote unix.Sockaddr) error {
	fd := descriptor(socket)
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

// giveSocket is init's half of Dial. line holds the descriptor to answer on.
func (in *initProcess) giveSocket(family int, line []int) {
	defer closeAll(line)
	if len(line) == 0 {
		return // there was no room for it, and the client sees it closed
	}
	asker := newWire(line[0])
	if in.Offline && !in.ownNetwork {
		_ = send(asker, reply{Failure: "it has no network"})
		return
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		_ = send(asker, reply{Failure: err.Error()})
		return
	}
	_ = send(asker, reply{}, fd) // it may have given up
	unix.Close(fd)
}

// Published lists the ports of the commands whose clients are still there.
func (s *client) Published() ([]sandbox.Port, error) {
	answer, err := s.ask(request{Published: true})
	return answer.Published, err
}

func (in *initProcess) notePublished(client *wire, cmd *sandbox.Command) {
	if len(cmd.Published) > 0 {
		in.published.Store(client, cmd.Published)
	}
}

func (in *initProcess) listPublished() (all []sandbox.Port) {
	for _, ports := range in.published.Range {
		all = append(all, ports.([]sandbox.Port)...)
	}
	slices.SortFunc(all, func(a, b sandbox.Port) int { return a.Host - b.Host })
	return all
}
