package publish

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/ws/ws/internal/net/relay"
)

// drainTime is how long a server's last bytes have to reach its clients, once the Relay is being closed.
const drainTime = time.Second

// Dialer connects to an address in the task's network.
type Dialer func(context.Context, netip.AddrPort) (*net.TCPConn, error)

// Relay holds one command's published ports open on the host, and carries their connections into the sandbox.
type Relay struct {
	ports     []Port
	listeners []listener
	ctx       context.Context // ends when Close is called
	stop      func()
	serving   sync.WaitGroup
}

// Ports returns the ports that Open was given, in the same order, with the numbers that it picked for AnyPort.
func (r *Relay) Ports() []Port { return r.ports }

// Serve starts to relay connections in the background, and returns.
func (r *Relay) Serve(dial Dialer) {
	for _, l := range r.listeners {
		join := func(client net.Conn) {
			// If the task does not listen yet, closing the connection is the only way to tell the client.
			if server, err := dialLoopback(r.ctx, l.taskPort, dial); err == nil {
				relay.Join(r.ctx, client, server, drainTime)
			}
		}
		r.serving.Go(func() { relay.Accept(r.ctx, l, join) })
	}
}

// Close closes the ports at once, and their connections within drainTime. When Close returns, the Dialer is not in
// use. Close may be called more than once.
func (r *Relay) Close() {
	r.stop()
	for _, l := range r.listeners {
		l.Close()
	}
	r.serving.Wait()
}

// dialLoopback connects to a port on the task's loopback, whether the server listens there with IPv4 or IPv6.
func dialLoopback(ctx context.Context, port int, dial Dialer) (*net.TCPConn, error) {
	server, err := dial(ctx, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port)))
	if err == nil {
		return server, nil
	}
	return dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port)))
}
