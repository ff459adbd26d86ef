package egress

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"strconv"
)

// peer is a connection and what has been read ahead from it.
type peer struct {
	net.Conn
	reader *bufio.Reader
}

// These bound what a task can make ws hold.
const (
	maxConnections = 1024
	maxHeader      = 64 << 10
)

// Serve answers proxy clients until ctx ends.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	accept(ctx, listener, func(conn net.Conn) {
		budget := &io.LimitedReader{R: conn, N: maxHeader}
		client := peer{conn, bufio.NewReader(budget)}
		if first, err := client.reader.Peek(1); err == nil && first[0] == 5 {
			budget.N = math.MaxInt64
			p.serveSOCKS(ctx, client)
		} else if request, err := http.ReadRequest(client.reader); err == nil {
			budget.N = math.MaxInt64
			p.serveHTTP(ctx, client, request)
		}
	})
}

// Forward joins each connection to address, until ctx ends.
func (p *Proxy) Forward(ctx context.Context, listener net.Listener, address string) {
	accept(ctx, listener, func(conn net.Conn) {
		if server, err := p.tunnel(ctx, address); err == nil {
			splice(ctx, peer{conn, bufio.NewReader(conn)}, server)
		}
	})
}

func accept(ctx context.Context, listener net.Listener, serve func(net.Conn)) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for slots := make(chan struct{}, maxConnections); ; {
		slots <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			serve(conn)
			conn.Close()
			<-slots
		}()
	}
}

func splice(ctx context.Context, client, server peer) {
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	pump := func(to, from peer) {
		_, err := from.reader.WriteTo(to.Conn)
		if half, ok := to.Conn.(interface{ CloseWrite() error }); !ok || err != nil || half.CloseWrite() != nil {
			to.Close()
		}
	}
	done := make(chan struct{})
	go func() { pump(server, client); close(done) }()
	pump(client, server)
	<-done
}

func (p *Proxy) serveHTTP(ctx context.Context, client peer, request *http.Request) {
	var err error
	if request.Method != http.MethodConnect {
		err = p.relay(ctx, client, request)
	} else if server, failed := p.tunnel(ctx, request.Host); failed != nil {
		err = failed
	} else {
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		splice(ctx, client, server)
	}
	if err != nil {
		status := "502 Bad Gateway"
		if _, refused := errors.AsType[refusal](err); refused {
			status = "403 Forbidden"
		}
		fmt.Fprintf(client, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n", status, len(err.Error())+1, err)
	}
}

// relay passes on one plain request. The connection then closes, so that the
// next request is judged by its own host.
func (p *Proxy) relay(ctx context.Context, client peer, request *http.Request) error {
	if request.URL.Scheme != "http" {
		return errors.New("this is a proxy; it takes http:// URLs and CONNECT")
	}
	r, err := p.route(ctx, "http", hostPort(request.URL))
	if err != nil {
		return err
	}
	server, err := r.dial(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	for _, name := range []string{"Proxy-Authorization", "Proxy-Connection", "Connection", "Keep-Alive", "Upgrade"} {
		request.Header.Del(name)
	}
	request.Close = true
	write := request.Write
	if r.viaHTTP() {
		r.authorize(request.Header)
		write = request.WriteProxy
	}
	go func() { _ = write(server) }() // the server may answer before it has read the body
	for replies := bufio.NewReader(server); ; {
		response, err := http.ReadResponse(replies, request)
		if err != nil {
			return err
		}
		if response.Close = response.StatusCode >= 200; response.Write(client) != nil || response.Close {
			return nil
		}
	}
}

// serveSOCKS speaks the part of RFC 1928 that is CONNECT without authentication.
func (p *Proxy) serveSOCKS(ctx context.Context, client peer) {
	var failed error
	read := func(n int) []byte {
		data := make([]byte, n)
		if failed == nil {
			_, failed = io.ReadFull(client.reader, data)
		}
		return data
	}
	answer := func(code byte) { _, _ = client.Write([]byte{5, code, 0, 1, 0, 0, 0, 0, 0, 0}) }
	read(int(read(2)[1]))
	_, _ = client.Write([]byte{5, 0})
	head, host := read(4), ""
	switch head[3] {
	case 1:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case 3:
		host = string(read(int(read(1)[0])))
	case 4:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	}
	port := binary.BigEndian.Uint16(read(2))
	const notAllowed, unreachable, unsupported = 2, 4, 7
	if failed != nil || head[1] != 1 {
		answer(unsupported)
		return
	}
	server, err := p.tunnel(ctx, net.JoinHostPort(host, strconv.Itoa(int(port))))
	if _, refused := errors.AsType[refusal](err); refused {
		answer(notAllowed)
	} else if err != nil {
		answer(unreachable)
	} else {
		answer(0)
		splice(ctx, client, server)
	}
}
