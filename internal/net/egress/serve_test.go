package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ws/ws/internal/net/relay"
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

// dialProxy starts a proxy, and connects to it.
func dialProxy(t *testing.T, rules ...Rule) *net.TCPConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := &Proxy{Rules: rules, Rulings: noRulings, Decided: func(Decision) {}}
	go proxy.Serve(t.Context(), &stumbling{Listener: listener})
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// exchange sends bytes to a proxy that allows one address, closes its sending half, and returns all that comes back.
func exchange(t *testing.T, allowed, sent string) string {
	rules, err := ParseRules(allowed)
	if err != nil {
		t.Fatal(err)
	}
	conn := dialProxy(t, rules...)
	fmt.Fprint(conn, sent)
	_ = conn.CloseWrite()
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

// rawServer answers one request with reply, in which %s is the request's header. It then echoes until the client ends.
func rawServer(t *testing.T, reply string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go relay.Accept(t.Context(), listener, func(conn net.Conn) {
		reader := bufio.NewReader(conn)
		header := ""
		for err := error(nil); err == nil && !strings.HasSuffix(header, "\r\n\r\n"); {
			var line string
			line, err = reader.ReadString('\n')
			header += line
		}
		fmt.Fprint(conn, strings.Replace(reply, "%s", header, 1))
		if strings.Contains(reply, " 101 ") {
			_, _ = io.Copy(conn, reader)
			fmt.Fprint(conn, " and bye")
		}
	})
	return listener.Addr().String()
}

const upgrade = "GET http://%s/ HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

const switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

func TestAnUpgradePassesBothWays(t *testing.T) {
	address := rawServer(t, switching)
	conn := dialProxy(t, Rule{Host: "127.0.0.1"})
	fmt.Fprintf(conn, upgrade, address)
	reader := bufio.NewReader(conn)
	reply, err := http.ReadResponse(reader, nil)
	if err != nil || reply.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %v, %v", reply, err)
	}
	fmt.Fprint(conn, "hello")
	_ = conn.CloseWrite()
	if got, _ := io.ReadAll(reader); string(got) != "hello and bye" {
		t.Errorf("got %q", got)
	}
}

func TestAHostForDownloadsGetsNoUpgrade(t *testing.T) {
	address := rawServer(t, switching)
	conn := dialProxy(t, Rule{Host: "127.0.0.1", Mirror: true})
	fmt.Fprintf(conn, upgrade, address)
	got, _ := io.ReadAll(conn)
	if !strings.Contains(string(got), " 403 ") || !strings.Contains(string(got), "no download") {
		t.Errorf("got %q", got)
	}
}

func TestNothingIsAddedOrDecoded(t *testing.T) {
	const kept = "Content-Encoding: gzip\r\nContent-Range: bytes 1-2/9\r\n"
	address := rawServer(t, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 206 Partial Content\r\n"+kept+"\r\n%s")
	const target, headers = "/a%2Fb?c;d=%zz", "Range: bytes=1-2\r\nX-Forwarded-Host: mine\r\n"
	const offer = "Connection: Upgrade\r\nUpgrade: h2c\r\n"
	got := exchange(t, address, "GET http://"+address+target+" HTTP/1.0\r\n"+headers+offer+"\r\n")
	want := "HTTP/1.0 206 Partial Content\r\n" + kept + "\r\n" +
		"GET " + target + " HTTP/1.1\r\nHost: " + address + "\r\n" + headers + "Connection: close\r\n\r\n"
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAReplyThatIsCutShortDoesNotLookWhole(t *testing.T) {
	address := rawServer(t, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
	got := exchange(t, address, "GET http://"+address+"/ HTTP/1.1\r\nHost: x\r\n\r\n")
	if !strings.HasSuffix(got, "half\r\n") {
		t.Errorf("got %q", got)
	}
}

func TestConnectKeepsBytesThatCameEarly(t *testing.T) {
	address := rawServer(t, switching)
	got := exchange(t, address, "CONNECT "+address+" HTTP/1.1\r\n\r\nearly\r\n\r\nhello")
	if got != "HTTP/1.1 200 OK\r\n\r\n"+switching+"hello and bye" {
		t.Errorf("got %q", got)
	}
}

func TestSOCKSPicksOnlyAMethodThatWasOffered(t *testing.T) {
	const onlyPassword = "\x05\x01\x02"
	if got := exchange(t, "127.0.0.1:1", onlyPassword); got != "\x05\xff" {
		t.Errorf("got %q", got)
	}
}
