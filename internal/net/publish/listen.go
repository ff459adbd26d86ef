package publish

import (
	"context"
	"errors"
	"net"
	"slices"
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
		var err error
		if port.Host == AnyPort {
			err = r.listenAnywhere(port, ports)
		} else {
			err = r.listen(port)
		}
		if err != nil {
			r.Close()
			return nil, explain(port, err)
		}
	}
	return r, nil
}

// listenAnywhere is listen at a free port that none of the other ports names. The kernel picks a port for one address
// only, so it may take several tries to find one that is free on both.
func (r *Relay) listenAnywhere(port Port, others []Port) error {
	const tries = 100
	for range tries {
		probe, err := net.ListenTCP("tcp", &net.TCPAddr{IP: addresses[0]})
		if err != nil {
			return err
		}
		port.Host = probe.Addr().(*net.TCPAddr).Port
		probe.Close()
		if slices.ContainsFunc(others, func(p Port) bool { return p.Host == port.Host || p.Task == port.Host }) {
			continue
		}
		if err := r.listen(port); !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
	}
	return errors.New("no port is free")
}

// addresses are those of the loopback. A port takes both, since a browser may resolve localhost to either.
var addresses = []net.IP{{127, 0, 0, 1}, net.IPv6loopback}

// listen takes a port on all of the addresses, or on none.
func (r *Relay) listen(port Port) error {
	var taken []listener
	for _, ip := range addresses {
		socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port.Host})
		unavailable := errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)
		if unavailable && ip.Equal(net.IPv6loopback) {
			continue // this machine has no IPv6
		}
		if err != nil {
			for _, l := range taken {
				l.Close()
			}
			return err
		}
		taken = append(taken, listener{socket, port.Task})
	}
	r.listeners = append(r.listeners, taken...)
	r.ports = append(r.ports, port)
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
