package broker

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"
)

// Use is one request that got a value.
type Use struct{ Name, Address, Method, Path string }

// Options are what a Broker needs.
type Options struct {
	Credentials []Credential
	// Bindings are those of the whole sandbox. Another of its commands may have values for more of them.
	Bindings []Binding
	// Seed makes the key of its certificate authority, which is never stored.
	Seed   [sha256.Size]byte
	Getenv func(string) string // the user's environment
	// Used is called before a value is sent. If it fails, the request is refused.
	Used func(Use) error
	// Failed hears why a host could not be reached or believed.
	Failed func(address string, why error)
}

// Broker serves one command.
type Broker struct {
	Options
	authority *authority
	mask      mask
	roots     func() *x509.CertPool

	mu    sync.Mutex
	hosts map[string]*host
}

// New returns a Broker. It opens nothing until Intercept is called.
func New(o Options) (*Broker, error) {
	authority, err := newAuthority(o.Seed, o.Bindings)
	roots := sync.OnceValue(func() *x509.CertPool { return usersRoots(o.Getenv) })
	return &Broker{
		Options:   o,
		authority: authority,
		mask:      maskOf(o.Credentials),
		roots:     roots,
		hosts:     map[string]*host{},
	}, err
}

// Bundle returns the certificates that a task is to trust: the user's, and the broker's own.
func (b *Broker) Bundle() []byte { return append(b.authority.pem(), usersBundle(b.Getenv)...) }

// host stands in for one address.
type host struct {
	Binding
	broker      *Broker
	credentials []Credential // those that it may get
	tls         *tls.Config
	proxy       *httputil.ReverseProxy
}

func (b *Broker) newHost(ctx context.Context, credentials []Credential, dial Dial) (*host, error) {
	h := &host{Binding: credentials[0].Binding, broker: b, credentials: credentials}
	certificate, err := b.authority.issue(h.Binding)
	if err != nil {
		return nil, err
	}
	h.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	transport := &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig:     &tls.Config{RootCAs: b.roots()},
		TLSHandshakeTimeout: 30 * time.Second,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 16,
		ForceAttemptHTTP2:   true,
	}
	context.AfterFunc(ctx, transport.CloseIdleConnections)
	h.proxy = &httputil.ReverseProxy{
		Rewrite:        h.rewrite,
		Transport:      transport,
		FlushInterval:  -1,
		ModifyResponse: h.maskReply,
		ErrorHandler:   h.fail,
		ErrorLog:       quiet(),
	}
	return h, nil
}

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = maskedWriter{w, h.broker.mask}
	defer h.broker.mask.header(w.Header()) // for the trailers
	if r.TLS == nil && !h.rule.IsLoopback() {
		h.fail(w, r, errors.New("a secret is only sent over TLS, or to this machine's loopback; use https"))
		return
	}
	for _, c := range h.credentials {
		if !substitute(r.Header, c) {
			continue
		}
		if err := h.broker.Used(Use{c.Name, h.address(), r.Method, r.URL.Path}); err != nil {
			h.fail(w, r, fmt.Errorf("the use of %s can't be journaled: %w", c.Name, err))
			return
		}
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	h.proxy.ServeHTTP(w, r)
}

// substitute puts a value in the place of its placeholder, and reports whether that was there.
func substitute(header http.Header, c Credential) (used bool) {
	placeholder := Placeholder(c.Name)
	for _, values := range header {
		for i, value := range values {
			values[i] = strings.ReplaceAll(value, placeholder, c.Value)
			scheme, encoded, _ := strings.Cut(value, " ")
			login, err := base64.StdEncoding.DecodeString(encoded)
			if strings.EqualFold(scheme, "basic") && err == nil && strings.Contains(string(login), placeholder) {
				real := strings.ReplaceAll(string(login), placeholder, c.Value)
				values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(real))
			}
			used = used || values[i] != value
		}
	}
	return used
}

func (h *host) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme = "https"
	if r.In.TLS == nil {
		r.Out.URL.Scheme = "http"
	}
	r.Out.URL.Opaque = ""
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.Out.URL.Host = h.address()
	// One server often has many sites, and another name would reach another's.
	if !h.rule.Names(r.In.Host, r.Out.URL.Scheme) {
		r.Out.Host = h.address()
	}
	// A compressed reply can't be searched. The transport asks for gzip itself, and unpacks that.
	for _, name := range []string{"Accept-Encoding", "Sec-Websocket-Extensions"} {
		r.Out.Header.Del(name)
	}
}

func (h *host) maskReply(reply *http.Response) error {
	isPacked := func(encoding string) bool { return encoding != "" && !strings.EqualFold(encoding, "identity") }
	if slices.ContainsFunc(reply.Header.Values("Content-Encoding"), isPacked) {
		return errors.New("the reply is compressed in a way that was not asked for, so it can't be masked")
	}
	h.broker.mask.header(reply.Header)
	h.broker.mask.header(reply.Trailer)
	body := &maskedBody{ReadCloser: reply.Body, mask: h.broker.mask}
	if socket, upgraded := reply.Body.(io.Writer); upgraded {
		reply.Body = maskedSocket{body, socket}
	} else {
		reply.Body = body
	}
	return nil
}

func (h *host) fail(w http.ResponseWriter, r *http.Request, err error) {
	why := h.broker.mask.text(err.Error())
	if r.Context().Err() == nil {
		h.broker.Failed(h.address(), errors.New(why))
	}
	http.Error(w, "ws could not pass this on to "+h.address()+": "+why, http.StatusBadGateway)
}
