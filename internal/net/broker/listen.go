package broker

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/relay"
)

// Intercept implements [egress.Proxy.Intercept]. It returns a connection to the broker if a credential is bound to the
// destination or the destination has a check, and otherwise nil. The requests that it passes on end with ctx.
func (b *Broker) Intercept(ctx context.Context, to egress.Destination) (net.Conn, error) {
	if to.Check == nil && len(credentialsFor(to.Address, b.Credentials())) == 0 {
		return nil, nil
	}
	h, err := b.hostAt(ctx, to)
	if err != nil {
		return nil, err
	}
	tasks, ours := net.Pipe()
	go h.serve(ctx, ours, func(w http.ResponseWriter, r *http.Request) {
		if to.Check != nil {
			if err := to.Check(r); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
		}
		h.pass(w, r)
	})
	return tasks, nil
}

func (b *Broker) hostAt(ctx context.Context, to egress.Destination) (_ *host, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hosts[to.Address] == nil {
		b.hosts[to.Address], err = b.newHost(ctx, to)
	}
	return b.hosts[to.Address], err
}

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// serve answers HTTP on one connection, inside TLS if the task starts with a handshake.
func (h *host) serve(ctx context.Context, pipe net.Conn, handler http.HandlerFunc) {
	peeked := relay.Buffer(pipe)
	first, err := peeked.Reader.Peek(1)
	if err != nil {
		pipe.Close()
		return
	}
	var conn net.Conn = peeked
	if first[0] == tlsHandshake {
		conn = tls.Server(conn, h.tls)
	}
	server := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx }}
	relay.StartHTTP(server, conn)
}
