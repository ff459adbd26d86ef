package egress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// stumbling is a listener whose first Accept fails.
type stumbling struct {
	net.Listener
	stumbled bool
}

func (l *stumbling) Accept() (net.Conn, error) {
	if !l.stumbled {
		l.stumbled = true
		return nil, errors.New("too many open files")
	}
	return l.Listener.Accept()
}

// exchange sends bytes to a proxy that allows one address, and returns all that comes back.
func exchange(t *testing.T, allowed, sent string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	rules, err := ParseRules(allowed)
	if err != nil {
		t.Fatal(err)
	}
	proxy := &Proxy{Rules: rules, Rulings: noRulings, Decided: func(Decision) {}}
	go proxy.Serve(t.Context(), &stumbling{Listener: listener})
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, sent)
	got, _ := io.ReadAll(conn)
	return string(got)
}

func TestAnOldClientGetsNoChunksAndNoHopHeaderIsPassedOn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "[%s][%s]", r.Header.Get("X-Hop"), r.Header.Get("X-Kept"))
		w.(http.Flusher).Flush()
	}))
	defer server.Close()
	got := exchange(t, server.Listener.Addr().String(),
		"GET "+server.URL+"/ HTTP/1.0\r\nConnection: x-hop\r\nX-Hop: 1\r\nX-Kept: 2\r\n\r\n")
	if !strings.HasSuffix(got, "\r\n\r\n[][2]") || strings.Contains(got, "chunked") {
		t.Errorf("got %q", got)
	}
}

func TestSOCKSPicksOnlyAMethodThatWasOffered(t *testing.T) {
	const onlyPassword = "\x05\x01\x02"
	if got := exchange(t, "127.0.0.1:1", onlyPassword); got != "\x05\xff" {
		t.Errorf("got %q", got)
	}
}
