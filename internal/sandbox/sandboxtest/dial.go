package sandboxtest

import (
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ws/ws/internal/sandbox"
)

func testDial(t *testing.T, w *world) {
	ports := []sandbox.Port{{Host: 8080, Task: 3000}}
	server := w.startServer(ports)
	local := server.Addr().(*net.TCPAddr)
	address := sandbox.Address{IP: string(local.IP.To4()), Port: local.Port}
	listed, err := w.attach().Published()
	if err != nil || !slices.Equal(listed, ports) {
		t.Errorf("it lists the ports %v: %v", listed, err)
	}

	client, err := w.box.Dial(t.Context(), address)
	if !w.runtime.Mounts() {
		if err == nil {
			t.Error("a sandbox with no network gave a connection")
		}
		return
	}
	w.must(err)
	defer client.Close()
	accepted, err := server.Accept()
	w.must(err)
	_, err = io.WriteString(accepted, "hello")
	w.must(err)
	accepted.Close()
	heard, err := io.ReadAll(client)
	if err != nil || string(heard) != "hello" {
		t.Errorf("the client heard %q: %v", heard, err)
	}

	server.Close()
	// The runtime may hold its copy of the listener a moment longer, so this asks for another address.
	unused := sandbox.Address{IP: string(net.IPv6loopback), Port: address.Port}
	if _, err := w.box.Dial(t.Context(), unused); err == nil {
		t.Error("it connected to an address where nothing listens")
	}
}

// startServer runs a command until the test ends. It returns the command's proxy
// socket, which listens in the sandbox's network with no need for a server program.
func (w *world) startServer(ports []sandbox.Port) *net.TCPListener {
	command := sandbox.Command{
		Argv:      []string{"sleep", "600"},
		Dir:       w.work,
		Proxy:     []string{"PROXY=" + sandbox.ProxyAddress},
		Published: ports,
	}
	sockets := make(chan *os.File, 1)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer close(sockets)
		streams := [3]*os.File{w.null, w.null, w.null}
		_, _ = w.box.Run(w.t.Context(), command, streams, func(l sandbox.Listeners) {
			if l.Proxy != nil {
				sockets <- l.Proxy
			}
		})
	}()
	w.t.Cleanup(func() { <-ended })
	socket := <-sockets
	if socket == nil {
		w.t.Fatal("the command did not start")
	}
	defer socket.Close()
	listener, err := net.FileListener(socket)
	w.must(err)
	w.t.Cleanup(func() { listener.Close() })
	server := listener.(*net.TCPListener)
	w.must(server.SetDeadline(time.Now().Add(time.Minute)))
	return server
}
