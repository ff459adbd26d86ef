package publish

import (
	"context"
	"errors"
	"net"
	"syscall"

	"github.com/ws/ws/internal/base/fault"
)

// listener is one of a Port's sockets on the host.
type listener struct {
	*net.TCPListener
	taskPort int
}

// Open listens on the host for all of the ports, or fails and listens for none. Connections wait until [Relay.Serve] is
// called.
func Open(ports []Port) (*Relay, error) {
	r := &Relay{}
	r.ctx, r.stop = context.WithCancel(context.Background())
	for _, port := range ports {
		if err := r.listen(port); err != nil {
			r.Close()
			return nil, explain(port, err)
		}
	}
	return r, nil
}

// listen takes both loopback addresses, since a browser may resolve localhost to either.
func (r *Relay) listen(port Port) error {
	for _, ip := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
		socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port.Host})
		unavailable := errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)
		if unavailable && ip.Equal(net.IPv6loopback) {
			continue // this machine has no IPv6
		}
		if err != nil {
			return err
		}
		r.listeners = append(r.listeners, listener{socket, port.Task})
	}
	return nil
}

func explain(port Port, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fault.New(fault.Failed, "can't publish port %d: it is already in use on the host", port.Host).
			Next("stop what listens there, or choose another with --publish HOSTPORT:%d", port.Task)
	case errors.Is(err, syscall.EACCES):
		return fault.New(fault.Failed, "can't publish port %d: this user may not listen on it", port.Host).
			Next("choose one above 1023 with --publish HOSTPORT:%d", port.Task)
	}
	return fault.New(fault.Failed, "can't publish port %d: %w", port.Host, err).
		Next("check that the host's loopback interface is up")
}
