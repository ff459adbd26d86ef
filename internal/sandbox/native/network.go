//go:build linux

package native

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// startNetwork brings up the loopback of an empty network namespace, and
// listens on the addresses to forward.
func startNetwork(forward []sandbox.Address) (listeners []int, _ error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return nil, err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo); err != nil {
		return nil, fmt.Errorf("bringing up the sandbox's loopback: %w", err)
	}
	for _, address := range forward {
		listener, _, err := listen(address)
		if err != nil {
			return nil, fmt.Errorf("forwarding port %d: %w", address.Port, err)
		}
		listeners = append(listeners, listener)
	}
	return listeners, writeFiles(map[string][]byte{sandbox.NodeProxyScript: nodeProxyScript})
}

// anyLoopbackPort is 127.0.0.1:0.
var anyLoopbackPort = sandbox.Address{IP: "\x7f\x00\x00\x01"}

// listen returns a TCP socket, and the port that it got.
func listen(address sandbox.Address) (fd, port int, err error) {
	family, local := socketAddress(address)
	fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, 0, err
	}
	err = unix.Bind(fd, local)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		local, err = unix.Getsockname(fd)
	}
	if err != nil {
		unix.Close(fd)
		return -1, 0, err
	}
	if v4, ok := local.(*unix.SockaddrInet4); ok {
		return fd, v4.Port, nil
	}
	return fd, local.(*unix.SockaddrInet6).Port, nil
}

func socketAddress(at sandbox.Address) (family int, _ unix.Sockaddr) {
	ip := []byte(at.IP)
	if len(ip) == 4 {
		return unix.AF_INET, &unix.SockaddrInet4{Port: at.Port, Addr: [4]byte(ip)}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Port: at.Port, Addr: [16]byte(ip)}
}

// Forward listens at one more address in the sandbox, for the clients of its commands to serve.
func (s *client) Forward(address sandbox.Address) error {
	answer, err := s.ask(request{Forward: &address})
	if err == nil && answer.Failure != "" {
		return errors.New(answer.Failure)
	}
	return err
}

// forward is init's half of Forward.
func (in *initProcess) forward(address sandbox.Address) error {
	in.Lock()
	defer in.Unlock()
	if slices.Contains(in.Forward, address) {
		return nil
	}
	listener, _, err := listen(address)
	if err != nil {
		return err
	}
	in.Forward = append(in.Forward, address)
	in.forwarded = append(in.forwarded, listener)
	for _, c := range in.commands {
		_ = send(c.client, reply{Event: portForwarded}, listener) // if the client is gone, serve finds out
	}
	return nil
}
