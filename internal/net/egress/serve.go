package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/ws/ws/internal/net/relay"
)

// maxHeader bounds the memory that a task can make ws hold for the header of one request.
const maxHeader = 64 << 10

// Serve answers proxy clients until ctx ends. A client's first byte tells whether it speaks SOCKS5 or HTTP.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	relay.Accept(ctx, listener, func(conn net.Conn) {
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		client := relay.Buffer(conn)
		if first, err := client.Reader.Peek(1); err == nil && first[0] == socksVersion {
			p.serveSOCKS(ctx, client)
		} else if err == nil {
			p.serveHTTP(ctx, client)
		}
	})
}

// Forward joins each of the listener's connections to address, if the rules allow that address, until ctx ends.
func (p *Proxy) Forward(ctx context.Context, listener net.Listener, address string) {
	relay.Accept(ctx, listener, func(client net.Conn) {
		if server, err := p.tunnel(ctx, address); err == nil {
			relay.Join(ctx, client, server, 0)
		}
	})
}

// serveHTTP answers one CONNECT or one plain request, and returns when the client's connection is closed.
func (p *Proxy) serveHTTP(ctx context.Context, client relay.Buffered) {
	server := &http.Server{MaxHeaderBytes: maxHeader}
	server.SetKeepAlivesEnabled(false)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodConnect {
			p.serveConnect(ctx, w, request.Host, client)
		} else if err := p.servePlain(ctx, w, request); err != nil {
			answerError(w, request, err)
		}
	})
	open, closed := context.WithCancel(ctx)
	relay.StartHTTP(server, watchedConn{client, closed})
	<-open.Done()
}

// watchedConn is a connection that reports when it is closed.
type watchedConn struct {
	relay.Buffered
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Buffered.Close()
}

// serveConnect takes the client's connection over from the HTTP server, and joins it to address.
func (p *Proxy) serveConnect(ctx context.Context, w http.ResponseWriter, address string, client net.Conn) {
	server, err := p.tunnel(ctx, address)
	if err != nil {
		answerError(w, nil, err)
		return
	}
	defer server.Close()
	hijacked, ahead, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer hijacked.Close()
	// Join notices if either connection has failed.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	_, _ = io.CopyN(server, ahead, int64(ahead.Reader.Buffered())) // a client need not wait for the answer
	relay.Join(ctx, client, server, 0)
}

func answerError(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if isRefusal(err) {
		status = http.StatusForbidden
	}
	http.Error(w, err.Error(), status)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}
