//go:build linux

package native

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

//go:embed proxy.cjs
var nodeProxyScript string

// startNetwork brings up the loopback interface of an empty network namespace, listens at the addresses to forward, and
// writes sandbox.NodeProxyScript.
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
	return listeners, mounts.GiveFiles([]sandbox.File{{Path: sandbox.NodeProxyScript, Content: nodeProxyScript}})
}

// anyLoopbackPort is 127.0.0.1:0.
var anyLoopbackPort = sandbox.Address{IP: "\x7f\x00\x00\x01"}

// listen returns a listening TCP socket, and the port that it got.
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

// forward listens at one more address, and sends the socket to the client of each running command.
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
	for _, c := range in.children() {
		_ = send(c.client, reply{Event: portForwarded}, listener) // if the client is gone, serve finds out
	}
	return nil
}

// giveSocket makes a socket for a client's Dial, and answers on the descriptor in replyTo.
func (in *initProcess) giveSocket(family int, replyTo []int) {
	defer rawfd.Close(replyTo...)
	if len(replyTo) == 0 {
		return // init had no room for the descriptor, and the client sees it closed
	}
	if in.Offline && !in.ownNetwork {
		answer(newWire(replyTo[0]), errors.New("it has no network"))
		return
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	answer(newWire(replyTo[0]), err, fd)
	unix.Close(fd) // it is -1 after an error
}

func (in *initProcess) listPublished() (all []sandbox.Port) {
	for _, ports := range in.published.Range {
		all = append(all, ports.([]sandbox.Port)...)
	}
	slices.SortFunc(all, func(a, b sandbox.Port) int { return a.Host - b.Host })
	return all
}
