//go:build linux

package native

import (
	"fmt"
	"net/netip"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// startNetwork brings up the loopback of an empty network namespace, and
// listens on the addresses to forward.
func startNetwork(forward []string) (listeners []int, _ error) {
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
			return nil, fmt.Errorf("forwarding %s: %w", address, err)
		}
		listeners = append(listeners, listener)
	}
	return listeners, writeFiles(map[string][]byte{sandbox.NodeProxyScript: nodeProxyScript})
}

// listen returns a TCP socket and, for IPv4, the address that it got.
func listen(address string) (fd int, bound string, _ error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return -1, "", err
	}
	family, local := socketAddress(at)
	fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, "", err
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
		return -1, "", err
	}
	if v4, ok := local.(*unix.SockaddrInet4); ok {
		address = netip.AddrPortFrom(at.Addr(), uint16(v4.Port)).String()
	}
	return fd, address, nil
}

func socketAddress(at netip.AddrPort) (family int, _ unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Port: int(at.Port()), Addr: at.Addr().As16()}
}
