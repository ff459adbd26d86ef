package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"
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

const acceptPause = 20 * time.Millisecond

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
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as a lack of descriptors, which passes
			<-slots
			time.Sleep(acceptPause)
			continue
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
	if r.onlyDownloads {
		if err := p.checkDownload(r, request); err != nil {
			return err
		}
		r.onlyDownloads = false // this connection has no other request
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
	dropHopHeaders(request.Header)
	isOld := !request.ProtoAtLeast(1, 1)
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
		if isOld && !final {
			continue // HTTP/1.0 has no interim replies
		}
		if isOld {
			response.ProtoMinor = 0
			response.TransferEncoding = nil // closing the connection ends the body
		}
		dropHopHeaders(response.Header)
		response.Close = final
		err = response.Write(client)
		if err != nil || final {
			return nil
		}
	}
}

// dropHopHeaders takes out those that are only for one connection (RFC 9110, 7.6.1).
func dropHopHeaders(header http.Header) {
	for _, list := range header.Values("Connection") {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	hopByHop := []string{"Proxy-Authorization", "Proxy-Connection", "Connection", "Keep-Alive", "TE", "Upgrade"}
	for _, name := range hopByHop {
		header.Del(name)
	}
}
