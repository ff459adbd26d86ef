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

func (p peer) Read(data []byte) (int, error) { return p.reader.Read(data) }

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
		if first, err := client.reader.Peek(1); err == nil && first[0] == socksVersion {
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
	slots := make(chan struct{}, maxConnections)
	for {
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
		half, canHalfClose := to.Conn.(interface{ CloseWrite() error })
		if canHalfClose && err == nil {
			err = half.CloseWrite()
		}
		if !canHalfClose || err != nil {
			to.Close()
		}
	}
	done := make(chan struct{})
	go func() {
		pump(server, client)
		close(done)
	}()
	pump(client, server)
	<-done
}

func (p *Proxy) serveHTTP(ctx context.Context, client peer, request *http.Request) {
	if request.Method != http.MethodConnect {
		if err := p.relay(ctx, client, request); err != nil {
			answerError(client, err)
		}
		return
	}
	server, err := p.tunnel(ctx, request.Host)
	if err != nil {
		answerError(client, err)
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	splice(ctx, client, server)
}

func answerError(client peer, err error) {
	status := "502 Bad Gateway"
	if isRefusal(err) {
		status = "403 Forbidden"
	}
	const format = "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s"
	body := err.Error() + "\n"
	fmt.Fprintf(client, format, status, len(body), body)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

// relay passes on one plain request. The connection then closes, so that the
// next request is judged by its own host.
func (p *Proxy) relay(ctx context.Context, client peer, request *http.Request) error {
	if request.URL.Scheme != "http" {
		return errors.New("this is a proxy; it takes http:// URLs and CONNECT")
	}
	r, err := p.route(ctx, "http", HostPort(request.URL))
	if err != nil {
		return err
	}
	server, err := p.intercept(ctx, r)
	if server != nil {
		r.upstream = nil
	} else if err == nil {
		server, err = r.dial(ctx)
	}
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
	replies := bufio.NewReader(server)
	for {
		response, err := http.ReadResponse(replies, request)
		if err != nil {
			return err
		}
		final := response.StatusCode >= http.StatusOK
		response.Close = final
		err = response.Write(client)
		if err != nil || final {
			return nil
		}
	}
}

// The numbers of RFC 1928.
const (
	socksVersion          = 5
	socksNoAuthentication = 0
	socksConnect          = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded   = 0
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksUnsupported = 7
)

// serveSOCKS speaks the part of RFC 1928 that is CONNECT without authentication.
func (p *Proxy) serveSOCKS(ctx context.Context, client peer) {
	answer := func(code byte) {
		_, _ = client.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
	}
	address, ok := readSOCKSRequest(client)
	if !ok {
		answer(socksUnsupported)
		return
	}
	server, err := p.tunnel(ctx, address)
	switch {
	case isRefusal(err):
		answer(socksNotAllowed)
	case err != nil:
		answer(socksUnreachable)
	default:
		answer(socksSucceeded)
		splice(ctx, client, server)
	}
}

// readSOCKSRequest answers the client's greeting, and returns where it asks to connect.
func readSOCKSRequest(client peer) (address string, ok bool) {
	var failed error
	read := func(n int) []byte {
		data := make([]byte, n)
		if failed == nil {
			_, failed = io.ReadFull(client.reader, data)
		}
		return data
	}
	greeting := read(2) // version, number of methods
	read(int(greeting[1]))
	_, _ = client.Write([]byte{socksVersion, socksNoAuthentication})
	head := read(4) // version, command, reserved, kind of address
	var host string
	switch head[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case socksName:
		length := read(1)[0]
		host = string(read(int(length)))
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	}
	port := binary.BigEndian.Uint16(read(2))
	return net.JoinHostPort(host, strconv.Itoa(int(port))), failed == nil && head[1] == socksConnect
}
