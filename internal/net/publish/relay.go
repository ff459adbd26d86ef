package publish

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxConnections bounds what each listener can make ws hold. Further clients wait.
	maxConnections = 1024
	// drainTime is how long a server's last words have to reach their clients.
	drainTime = time.Second
)

// Dialer connects to an address in the task's network.
type Dialer func(context.Context, netip.AddrPort) (*net.TCPConn, error)

// Relay is one command's published ports.
type Relay struct {
	listeners []listener

	accepting     context.Context
	stopAccepting func()
	connected     context.Context
	disconnect    func()
	// delivering counts the goroutines that may yet have something for a client.
	delivering sync.WaitGroup
}

func newRelay() *Relay {
	r := &Relay{}
	r.accepting, r.stopAccepting = context.WithCancel(context.Background())
	r.connected, r.disconnect = context.WithCancel(context.Background())
	return r
}

// Serve starts to relay connections, and returns.
func (r *Relay) Serve(dial Dialer) {
	for _, l := range r.listeners {
		r.delivering.Go(func() { r.accept(l, dial) })
	}
}

// Close closes the ports at once, and their connections within drainTime.
// After it, the Dialer is no longer in use. It can be repeated.
func (r *Relay) Close() {
	r.stopAccepting()
	for _, l := range r.listeners {
		l.Close()
	}
	deadline := time.AfterFunc(drainTime, r.disconnect)
	r.delivering.Wait()
	deadline.Stop()
	r.disconnect()
}

func (r *Relay) accept(l listener, dial Dialer) {
	slots := make(chan struct{}, maxConnections)
	for {
		select {
		case slots <- struct{}{}:
		case <-r.accepting.Done():
			return
		}
		client, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			<-slots
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a connection ends
			continue
		}
		r.delivering.Add(1)
		go func() {
			r.join(client, l.taskPort, dial)
			<-slots
		}()
	}
}

// join copies both ways, until both have ended.
func (r *Relay) join(client *net.TCPConn, port int, dial Dialer) {
	defer client.Close()
	server, err := dialLoopback(r.accepting, port, dial)
	if err != nil {
		r.delivering.Done()
		return // nothing listens yet, and closing is the only way to say so
	}
	defer server.Close()
	unregister := context.AfterFunc(r.connected, func() {
		client.Close()
		server.Close()
	})
	defer unregister()

	var upload sync.WaitGroup
	upload.Go(func() { pump(server, client) })
	pump(client, server)
	r.delivering.Done()
	upload.Wait()
}

func dialLoopback(ctx context.Context, port int, dial Dialer) (*net.TCPConn, error) {
	server, err := dial(ctx, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port)))
	if err == nil {
		return server, nil
	}
	return dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port)))
}

// pump copies one direction, and passes its end on. The other direction stays open.
func pump(to, from *net.TCPConn) {
	_, err := io.Copy(to, from)
	_ = to.CloseWrite() // it may be gone
	if err != nil {
		// One side is broken. What the other has sent may still be delivered, but it must not wait for ever.
		_ = to.SetReadDeadline(time.Now().Add(drainTime))
	}
}
