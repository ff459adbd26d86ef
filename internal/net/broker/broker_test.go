package broker

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/relay"
)

const value = "made-up/value+0123456789"

var placeholder = Credential{Binding: Binding{Name: "KEY"}, Value: value}.Placeholder()

// rig is a task's client, whose every connection goes through a broker to one test server that
// calls itself example.com.
type rig struct {
	*testing.T
	broker  *Broker
	client  *http.Client
	uses    atomic.Int64
	journal error
}

func newRig(t *testing.T, trusted bool, handler http.HandlerFunc) *rig {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = relay.Quiet()
	server.StartTLS()
	t.Cleanup(server.Close)
	env := map[string]string{}
	if trusted {
		env["SSL_CERT_FILE"] = t.TempDir() + "/ca.pem"
		certificate := pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: server.Certificate().Raw})
		key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("made up")})
		if err := os.WriteFile(env["SSL_CERT_FILE"], append(certificate, key...), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r := &rig{T: t}
	binding, _ := Parse("KEY@example.com")
	r.broker = New(Options{
		Credentials: func() []Credential { return []Credential{{Binding: binding, Value: value}} },
		Hosts:       []egress.Rule{binding.rule},
		Getenv:      func(name string) string { return env[name] },
		Used: func(Use) error {
			r.uses.Add(1)
			return r.journal
		},
		Failed: func(string, error) {},
	})
	authority, err := r.broker.authority()
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority.pem())
	toServer := func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) }
	r.client = &http.Client{Transport: &http.Transport{
		TLSClientConfig:    &tls.Config{RootCAs: roots},
		DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			conn, err := r.broker.Intercept(t.Context(), egress.Destination{Address: address, Dial: toServer})
			if conn == nil && err == nil {
				err = errors.New("not brokered")
			}
			return conn, err
		},
	}}
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

func (r *rig) request(url string) *http.Request {
	request, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, url, nil)
	request.Header.Set("Authorization", "Bearer "+placeholder)
	return request
}

// whole returns all that the task gets.
func (r *rig) whole(request *http.Request) string {
	r.Helper()
	var interim string
	trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		interim += fmt.Sprint(header)
		return nil
	}}
	reply, err := r.client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	dump, _ := httputil.DumpResponse(reply, true)
	return interim + string(dump) + fmt.Sprint(reply.Trailer)
}

func TestTheHostGetsTheValueAndNoReplyHasIt(t *testing.T) {
	var got atomic.Value
	r := newRig(t, true, func(w http.ResponseWriter, request *http.Request) {
		sent := request.Header.Get("Authorization")
		got.Store(request.Host + " " + sent + " " + request.URL.RawQuery)
		w.Header().Set("Echo", sent)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "Later")
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, "hello ", sent, " ", base64.StdEncoding.EncodeToString([]byte(sent)))
		packed.Close()
		w.Header().Set("Later", sent)
	})
	request := r.request("https://example.com/?k=" + placeholder)
	request.Host = "another-site.example"
	seen := r.whole(request)
	if want := "example.com:443 Bearer " + value + " k=" + placeholder; got.Load() != want {
		t.Errorf("the host got %q", got.Load())
	}
	encoded := base64.StdEncoding.EncodeToString([]byte("Bearer " + value))[12:30]
	leaks := strings.Contains(seen, "0123456789") || strings.Contains(seen, encoded)
	if !strings.Contains(seen, "hello Bearer ****") || leaks {
		t.Errorf("the task got %s", seen)
	}

	request = r.request("https://example.com/")
	request.SetBasicAuth("git", placeholder)
	seen = r.whole(request)
	login := base64.StdEncoding.EncodeToString([]byte("git:" + value))
	if got.Load() != "example.com Basic "+login+" " || strings.Contains(seen, "Basic "+login) || r.uses.Load() != 2 {
		t.Errorf("after %d uses, the host got %q and the task %s", r.uses.Load(), got.Load(), seen)
	}
	if bundle, err := r.broker.Bundle(); err != nil || strings.Contains(string(bundle), "PRIVATE") {
		t.Error("the bundle has the user's key")
	}
}

func TestWhatCannotBeDoneSafelyIsRefused(t *testing.T) {
	never := func(http.ResponseWriter, *http.Request) { t.Error("the host was asked") }
	want := func(r *rig, url, part string) {
		t.Helper()
		if seen := r.whole(r.request(url)); !strings.Contains(seen, part) || strings.Contains(seen, value) {
			t.Errorf("want %q in %s", part, seen)
		}
	}
	want(newRig(t, false, never), "https://example.com/", "unknown authority")
	want(newRig(t, true, never), "http://example.com:443/", "only sent over TLS")
	want(newRig(t, true, never), "https://example.com:8443/", "not brokered")
	r := newRig(t, true, never)
	r.journal = errors.New("the disk is full")
	want(r, "https://example.com/", "can't be journaled")
	want(newRig(t, true, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "br") }),
		"https://example.com/", "can't be masked")
	want(newRig(t, true, func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, "https://other.example/?"+value, http.StatusFound)
	}), "https://example.com/", "not brokered")
}

func TestRepliesStream(t *testing.T) {
	heard := make(chan struct{})
	r := newRig(t, true, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "data: first\n")
		w.(http.Flusher).Flush()
		<-heard
	})
	reply, err := r.client.Do(r.request("https://example.com/"))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	line, err := bufio.NewReader(reply.Body).ReadString('\n')
	close(heard)
	if line != "data: first\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestAnUpgradedConnectionIsMasked(t *testing.T) {
	r := newRig(t, true, func(w http.ResponseWriter, request *http.Request) {
		conn, stream, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		line, _ := stream.ReadString('\n')
		fmt.Fprint(conn, request.Header.Get("Authorization"), line)
	})
	request := r.request("https://example.com/")
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "websocket")
	reply, err := r.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	fmt.Fprintln(reply.Body.(io.Writer), "!")
	line, _ := bufio.NewReader(reply.Body).ReadString('\n')
	if line != "Bearer "+strings.Repeat("*", len(value))+"!\n" {
		t.Errorf("got %q", line)
	}
}

func TestMaskingDoesNotDependOnHowAStreamIsCut(t *testing.T) {
	m := maskOf([]Credential{{Value: value}, {Value: "made-made-up"}})
	pieces := []string{value, value[:9], "made-", "made-made-up", "x", "\n"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		text := ""
		for range 6 {
			text += pieces[random.IntN(len(pieces))]
		}
		got, err := io.ReadAll(&maskedBody{
			ReadCloser: io.NopCloser(iotest.OneByteReader(strings.NewReader(text))),
			mask:       m,
		})
		if err != nil || len(got) != len(text) || m.text(string(got)) != string(got) {
			t.Fatalf("%q became %q, %v", text, got, err)
		}
	}
}

func TestTheAuthorityVouchesForNoOtherHost(t *testing.T) {
	r := newRig(t, true, nil)
	roots := x509.NewCertPool()
	authority, _ := r.broker.authority() // the rig has checked it
	roots.AddCert(authority.certificate)
	for host, valid := range map[string]bool{"example.com": true, "other.example": false, "192.0.2.1": false} {
		binding, _ := Parse("KEY@" + host)
		issued, _ := authority.issue(binding.rule)
		leaf, _ := x509.ParseCertificate(issued.Certificate[0])
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != valid {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func TestParse(t *testing.T) {
	for spec, want := range map[string]string{
		"K@A.test":                "a.test:443",
		"K@localhost:80":          "localhost:80",
		"K@https://u:p@a.test/v1": "a.test:443",
		"K@[::1]:8":               "[::1]:8",
		"K":                       "",
		"@a.test":                 "",
		"K=v@a.test":              "",
		"K@*.a.test":              "",
		"K@@npm":                  "",
		"K@localhost":             "",
		"1@a.test":                "",
	} {
		binding, err := Parse(spec)
		address := net.JoinHostPort(binding.rule.Host, fmt.Sprint(binding.rule.Port))
		if (err != nil) != (want == "") || err == nil && address != want {
			t.Errorf("%s: got %v, %v", spec, binding, err)
		}
	}
}

func pack(parts ...string) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	for _, part := range parts {
		fmt.Fprint(w, part)
		w.Flush()
	}
	w.Close()
	return packed.Bytes()
}

func TestACompressedReplyArrivesByteForByte(t *testing.T) {
	archive := pack(strings.Repeat("member made-up/ ", 20_000), "ends in made-")
	for _, body := range [][]byte{archive, []byte("only labelled so"), {}} {
		r := newRig(t, true, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			http.ServeContent(w, request, "a.tar.gz", time.Time{}, bytes.NewReader(body))
		})
		for _, from := range []int{0, len(body) / 2} {
			request := r.request("https://example.com/")
			if from > 0 {
				request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
			}
			reply, err := r.client.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(reply.Body)
			reply.Body.Close()
			if err != nil || !bytes.Equal(got, body[from:]) || reply.Header.Get("Content-Encoding") != "gzip" {
				t.Errorf("of %d bytes from %d, %d arrived: %v", len(body), from, len(got), err)
			}
		}
	}
}

func TestNoPartOfAValueLeavesInACompressedReply(t *testing.T) {
	m := maskOf([]Credential{{Value: value}})
	heard := false
	packed := pack("first ", "then "+value[:9], value[9:])
	body, _ := searchGzip(io.NopCloser(bytes.NewReader(packed)), m, func() { heard = true })
	passed, err := io.ReadAll(body)
	plain, _ := gzip.NewReader(bytes.NewReader(passed))
	got, _ := io.ReadAll(plain)
	if string(got) != "first " || err == nil || !heard {
		t.Errorf("the task could unpack %q; %v", got, err)
	}
}

func TestAMessageThatEndsAsAValueBeginsIsNotHeldBack(t *testing.T) {
	for _, header := range []string{"\x81\x05", "\x81\x7e\x00\x05", "\x81\x7f\x00\x00\x00\x00\x00\x00\x00\x05"} {
		message := iotest.OneByteReader(strings.NewReader(header + "made-"))
		stream := io.NopCloser(io.MultiReader(message, iotest.ErrReader(io.ErrNoProgress)))
		body := &maskedBody{ReadCloser: stream, mask: maskOf([]Credential{{Value: value}}), frames: &frames{}}
		if _, err := io.ReadFull(body, make([]byte, len(header)+5)); err != nil {
			t.Errorf("%q: %v", header, err)
		}
	}
}

func TestAPlaceholderHasItsValuesShapeAndNoneOfItsSecret(t *testing.T) {
	secret := strings.Repeat("Zq7", 20)
	for _, public := range []string{"sk-ant-oat01-", "sk-proj-", "ghp_", "AIza", "eyJhbGc.eyJzdWI.", ""} {
		c := Credential{Binding: Binding{Name: "KEY"}, Value: public + secret}
		got := c.Placeholder()
		hasShape := strings.HasPrefix(got, public) && (public == "" || len(got) == len(c.Value))
		if !hasShape || strings.Contains(got, "Zq7") || !IsPlaceholder(got) || len(secrets.Find(got)) > 0 {
			t.Errorf("%s: %s", public, got)
		}
		c.Value = strings.Replace(public, "eyJzdWI", "eyJuZXc", 1) + "renewed" + secret
		if revealed := c.reveal("Bearer "+got+";", c.Value); revealed != "Bearer "+c.Value+";" {
			t.Errorf("%s became %s", got, revealed)
		}
	}
}
