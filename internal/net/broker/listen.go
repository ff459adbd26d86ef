package broker

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/relay"
)

// Intercept returns a connection to the broker if a destination gets a credential or has a check, and otherwise nil.
// All that it starts ends with ctx.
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
	relay.StartHTTP(&http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx }}, conn)
}
