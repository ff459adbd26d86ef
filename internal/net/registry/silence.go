package registry

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// Patience is how long a registry may neither send nor accept a byte, while ws waits for it, before a Visit is
// cancelled.
var Patience = 15 * time.Second

// silence times a registry's silence. Its timer runs only while a response, or more of a response's body, is awaited.
// So a login helper's prompt, a pause between tries, and the time that ws takes over what has arrived do not count.
type silence struct {
	mutex   sync.Mutex
	awaited int
	timer   *time.Timer
}

func newSilence(tooLong func()) *silence {
	s := &silence{timer: time.AfterFunc(time.Hour, tooLong)}
	s.timer.Stop()
	return s
}

// restart adds change to the number of things that are awaited, and restarts the timer if there are any.
func (s *silence) restart(change int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.awaited += change
	if s.awaited > 0 {
		s.timer.Reset(Patience)
	} else {
		s.timer.Stop()
	}
}

func (s *silence) roundTrip(transport *http.Transport, request *http.Request) (*http.Response, error) {
	s.restart(+1)
	defer s.restart(-1)
	response, err := transport.RoundTrip(request)
	if err == nil {
		response.Body = awaitedBody{response.Body, s}
	}
	return response, err
}

type awaitedBody struct {
	io.ReadCloser
	silence *silence
}

func (b awaitedBody) Read(p []byte) (int, error) {
	b.silence.restart(+1)
	defer b.silence.restart(-1)
	return b.ReadCloser.Read(p)
}

// watch makes the connections of a transport restart the timer whenever bytes move, as they do in a long upload.
func (s *silence) watch(transport *http.Transport) {
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, s}, nil
	}
}

type watchedConn struct {
	net.Conn
	silence *silence
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.silence.restart(0)
	}
	return n, err
}

func (c watchedConn) Write(p []byte) (int, error) {
	defer c.silence.restart(0)
	return c.Conn.Write(p)
}
