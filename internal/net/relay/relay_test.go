package relay

import (
	"context"
	"io"
	"net"
	"testing"
	"time"
)

// pair returns the two ends of a TCP connection.
func pair(t *testing.T) (near, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	if far, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func TestEachDirectionEndsByItself(t *testing.T) {
	for _, clientIsFirst := range []bool{true, false} {
		first, firstsPeer := pair(t)
		second, secondsPeer := pair(t)
		if clientIsFirst {
			go Join(t.Context(), Buffer(firstsPeer), secondsPeer, 0)
		} else {
			go Join(t.Context(), Buffer(secondsPeer), firstsPeer, 0)
		}
		for _, ends := range [][2]*net.TCPConn{{first, second}, {second, first}} {
			_, _ = io.WriteString(ends[0], "words")
			_ = ends[0].CloseWrite()
			if got, err := io.ReadAll(ends[1]); string(got) != "words" || err != nil {
				t.Errorf("client first %v: got %q, %v", clientIsFirst, got, err)
			}
		}
	}
}

func TestTheServersLastBytesArriveAndAnIdleClientIsNotAwaited(t *testing.T) {
	client, clientsPeer := pair(t)
	server, serversPeer := pair(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = io.WriteString(server, "bye")
	server.Close()
	Join(ctx, clientsPeer, serversPeer, time.Hour)
	if got, _ := io.ReadAll(client); string(got) != "bye" {
		t.Errorf("got %q", got)
	}
}
