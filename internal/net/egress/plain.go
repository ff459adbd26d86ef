package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/ws/ws/internal/net/relay"
)

// servePlain passes on a request for an http:// URL, and its reply. If it returns an error, it has sent nothing.
func (p *Proxy) servePlain(ctx context.Context, w http.ResponseWriter, request *http.Request) error {
	_ = http.NewResponseController(w).EnableFullDuplex() // the server may answer before it has read the body
	server, upstream, err := p.dialPlain(ctx, request)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	// net/http cancels a request when the client closes its sending half, but such a client still awaits the reply.
	lasting, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	defer cancel()
	if !request.ProtoAtLeast(1, 1) {
		w = finalOnly{w}
	}
	proxy := httputil.ReverseProxy{
		Rewrite: keepRequest,
		Transport: &http.Transport{
			DialContext:           func(context.Context, string, string) (net.Conn, error) { return server, nil },
			Proxy:                 http.ProxyURL(upstream),
			DisableKeepAlives:     true,
			DisableCompression:    true,
			ExpectContinueTimeout: time.Second,
		},
		ModifyResponse: func(*http.Response) error {
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil // or net/http adds them to a reply that has none
			return nil
		},
		FlushInterval: -1,
		ErrorHandler:  answerError,
		ErrorLog:      relay.Quiet(),
	}
	proxy.ServeHTTP(w, request.WithContext(lasting))
	return nil
}

// dialPlain judges a plain request, and opens the connection that will carry only that request. If the connection
// leads to an upstream HTTP proxy, dialPlain also returns that proxy, with its login.
func (p *Proxy) dialPlain(ctx context.Context, request *http.Request) (_ net.Conn, upstream *url.URL, _ error) {
	if request.URL.Scheme != "http" {
		return nil, nil, errors.New("this is a proxy; it takes http:// URLs and CONNECT")
	}
	r, err := p.route(ctx, "http", HostPort(request.URL))
	if err == nil && r.onlyDownloads {
		err = p.checkDownload(r, request)
		r.onlyDownloads = false // no further request needs the check
	}
	if err != nil {
		return nil, nil, err
	}
	server, err := p.intercept(ctx, r)
	if server != nil || err != nil {
		return server, nil, err
	}
	if r.viaHTTP() {
		upstream = &url.URL{Scheme: "http", Host: HostPort(r.upstream), User: r.upstream.User} // dial does any TLS
	}
	server, err = r.dial(ctx)
	return server, upstream, err
}

// keepRequest restores the query and the forwarding headers that the client sent, which ReverseProxy cleans by default.
// It drops an offer of HTTP/2, after which an upstream proxy would take requests that the rules have not judged.
func keepRequest(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		r.Out.Header[name] = r.In.Header[name]
	}
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2c") {
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
}

// finalOnly drops interim (1xx) replies, which an HTTP/1.0 client would take for the final reply.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }
