package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
)

// Dial opens a connection to the real host.
type Dial = func(context.Context) (net.Conn, error)

// Intercept returns a connection to the broker if a credential belongs to an address, and otherwise nil.
// All that it starts ends with ctx.
func (b *Broker) Intercept(ctx context.Context, address string, dial Dial) (net.Conn, error) {
	h, err := b.hostAt(ctx, address, dial)
	if h == nil {
		return nil, err
	}
	tasks, ours := net.Pipe()
	go h.serve(ctx, ours)
	return tasks, nil
}

func (b *Broker) hostAt(ctx context.Context, address string, dial Dial) (_ *host, err error) {
	credentials := slices.DeleteFunc(slices.Clone(b.Credentials), func(c Credential) bool {
		return !c.rule.Names(address, "")
	})
	if len(credentials) == 0 {
		return nil, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hosts[address] == nil {
		b.hosts[address], err = b.newHost(ctx, credentials, dial)
	}
	return b.hosts[address], err
}

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

func (h *host) serve(ctx context.Context, pipe net.Conn) {
	peeked := peekedConn{pipe, bufio.NewReader(pipe)}
	first, err := peeked.reader.Peek(1)
	if err != nil {
		pipe.Close()
		return
	}
	var conn net.Conn = peeked
	if first[0] == tlsHandshake {
		conn = tls.Server(conn, h.tls)
	}
	server := &http.Server{Handler: h, ErrorLog: quiet(), BaseContext: func(net.Listener) context.Context {
		return ctx
	}}
	_ = server.Serve(&oneConnection{conn: conn}) // it returns at once, and the connection is served until it closes
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// oneConnection is a listener that has nothing more.
type oneConnection struct {
	conn  net.Conn
	taken bool
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
