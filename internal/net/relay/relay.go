// Package relay accepts connections and copies bytes between them. It serves both ways across a sandbox's border:
// outwards for the proxy (package egress), and inwards for published ports (package publish).
//
// Bytes pass unchanged, and the two directions of a connection end separately. Suppose that a client sends a request
// and then closes its sending half. [Join] copies the request, closes only the sending half of the connection to the
// server, and goes on copying the reply. It closes both connections when the server has finished as well.
package relay

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// maxConnections bounds the memory and descriptors that the clients of one listener can make ws hold.
	maxConnections = 1024
	// acceptPause is the wait after a failed accept. The usual cause is a lack of descriptors, which passes.
	acceptPause = 20 * time.Millisecond
	// brokenDrain is how long one direction may go on after the other direction has failed.
	brokenDrain = time.Second
)

// Accept calls serve for each connection in a goroutine of its own, and closes the connection when serve returns.
// Clients beyond maxConnections wait. When ctx ends, Accept closes the listener and waits for every call of serve.
func Accept(ctx context.Context, listener net.Listener, serve func(net.Conn)) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var serving sync.WaitGroup
	defer serving.Wait()
	slots := make(chan struct{}, maxConnections)
	for {
		slots <- struct{}{}
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			<-slots
			time.Sleep(acceptPause)
			continue
		}
		serving.Go(func() {
			serve(conn)
			conn.Close()
			<-slots
		})
	}
}

// Join copies between two connections until both directions have ended, and then closes the connections.
// Once ctx has ended, Join waits only for the server's remaining bytes to reach the client, and for at most drain.
func Join(ctx context.Context, client, server net.Conn, drain time.Duration) {
	closeBoth := func() {
		client.Close()
		server.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drain, closeBoth) })()
	uploading, uploaded := context.WithCancel(ctx)
	go func() {
		defer uploaded()
		copyHalf(server, client)
	}()
	copyHalf(client, server)
	<-uploading.Done()
}

// copyHalf copies one direction, and passes its end on. The other direction stays open.
func copyHalf(to, from net.Conn) {
	if buffered, ok := to.(Buffered); ok {
		to = buffered.Conn // between bare sockets, the kernel does the copying
	}
	_, err := io.Copy(to, from)
	_ = closeWrite(to) // the connection may be gone
	if err != nil {
		_ = to.SetReadDeadline(time.Now().Add(brokenDrain))
	}
}

// closeWrite tells the peer that no more bytes will come. A connection that has no halves is closed altogether.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// Buffered is a connection that is read through a buffer, so that bytes which were read ahead are not lost.
type Buffered struct {
	net.Conn
	Reader *bufio.Reader
}

// Buffer gives a connection a buffer.
func Buffer(conn net.Conn) Buffered { return Buffered{conn, bufio.NewReader(conn)} }

// Read reads through the buffer.
func (b Buffered) Read(p []byte) (int, error) { return b.Reader.Read(p) }

// WriteTo empties the buffer into w, and then copies straight from the connection.
func (b Buffered) WriteTo(w io.Writer) (int64, error) { return b.Reader.WriteTo(w) }

// CloseWrite closes the sending half of the connection.
func (b Buffered) CloseWrite() error { return closeWrite(b.Conn) }

// Quiet returns a logger for net/http that discards everything, because the terminal belongs to the task.
func Quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// StartHTTP hands one connection to a server and returns at once. The server answers until the connection closes.
func StartHTTP(server *http.Server, conn net.Conn) {
	server.ErrorLog = Quiet()
	_ = server.Serve(&oneConnection{conn: conn}) // the error only says that there is no second connection
}

// oneConnection is a listener that yields one connection and is then closed.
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
