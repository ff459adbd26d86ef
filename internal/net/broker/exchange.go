package broker

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/ws/ws/internal/net/relay"
)

// exchange is one request and its reply.
type exchange struct {
	*host
	mask  mask        // empty for a host that gets no value
	spent *Credential // the refresh token in the request, if there is one
}

// pass sends one request to the real server with the host's values in it, and masks the reply.
func (h *host) pass(w http.ResponseWriter, r *http.Request) {
	all := h.broker.Credentials()
	own := credentialsFor(h.address, all)
	x := exchange{host: h}
	if len(own) > 0 {
		x.mask = maskOf(all)
		w = maskedWriter{w, x.mask}
		defer x.mask.header(w.Header()) // for the trailers
		if err := x.reveal(r, own); err != nil {
			x.fail(w, r, err)
			return
		}
	}
	if x.spent != nil {
		ctx, end := h.broker.beginRenewal(r.Context())
		defer end()
		r = r.WithContext(ctx)
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	proxy := httputil.ReverseProxy{
		Rewrite:        x.rewrite,
		Transport:      h.transport,
		FlushInterval:  -1,
		ModifyResponse: x.maskReply,
		ErrorHandler:   x.fail,
		ErrorLog:       relay.Quiet(),
	}
	proxy.ServeHTTP(w, r)
}

// reveal puts the host's values into a request, and reports each use to Options.Used.
func (x *exchange) reveal(r *http.Request, credentials []Credential) error {
	if r.TLS == nil && !x.rule.IsLoopback() {
		return errors.New("a secret is only sent over TLS, or to this machine's loopback; use https")
	}
	x.spent = revealRefreshToken(r, credentials)
	for _, c := range credentials {
		isUsed := x.spent != nil && *x.spent == c || !c.Renews && substitute(r.Header, c)
		if !isUsed {
			continue
		}
		if err := x.broker.Used(Use{c.Name, x.address, r.Method, r.URL.Path}); err != nil {
			return fmt.Errorf("the use of %s can't be journaled: %w", c.Name, err)
		}
	}
	return nil
}

// substitute replaces a credential's placeholder with its value in every header, also inside a Basic login. It reports
// whether the placeholder was there.
func substitute(header http.Header, c Credential) (used bool) {
	for _, values := range header {
		for i, value := range values {
			values[i] = c.reveal(value, c.Value)
			scheme, encoded, _ := strings.Cut(value, " ")
			login, err := base64.StdEncoding.DecodeString(encoded)
			real := c.reveal(string(login), c.Value)
			if strings.EqualFold(scheme, "basic") && err == nil && real != string(login) {
				values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(real))
			}
			used = used || values[i] != value
		}
	}
	return used
}

func (x exchange) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme = "https"
	if r.In.TLS == nil {
		r.Out.URL.Scheme = "http"
	}
	r.Out.URL.Opaque = ""
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.Out.URL.Host = x.address
	// One server often hosts many sites, and another name in the Host header would take the value to another site.
	if !x.rule.Names(r.In.Host, r.Out.URL.Scheme) {
		r.Out.Host = x.address
	}
	if len(x.mask) == 0 {
		return
	}
	// Of all ways to compress a reply, only gzip can be searched.
	r.Out.Header.Del("Sec-Websocket-Extensions")
	if accepted := r.In.Header.Get("Accept-Encoding"); strings.Contains(accepted, "gzip") {
		r.Out.Header.Set("Accept-Encoding", "gzip")
	} else if accepted != "" {
		r.Out.Header.Set("Accept-Encoding", "identity")
	}
}

func (x exchange) maskReply(reply *http.Response) error {
	if x.spent != nil {
		if err := x.broker.keepRenewal(reply, *x.spent); err != nil {
			return err
		}
	}
	if len(x.mask) == 0 {
		return nil
	}
	x.mask.header(reply.Header)
	x.mask.header(reply.Trailer)
	encoding := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ","))
	body := &maskedBody{ReadCloser: reply.Body, mask: x.mask}
	socket, isUpgraded := reply.Body.(io.Writer)
	switch {
	case isUpgraded:
		if strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") {
			body.frames = &frames{}
		}
		reply.Body = maskedSocket{body, socket}
	case encoding == "" || encoding == "identity" || reply.StatusCode == http.StatusPartialContent:
		reply.Body = body // a part of a compressed file can't be decompressed by itself
	case slices.Contains([]string{"gzip", "x-gzip"}, encoding):
		x.searchGzip(reply)
	default:
		return errors.New("the reply is compressed in a way that was not asked for, so it can't be masked")
	}
	return nil
}

func (x exchange) searchGzip(reply *http.Response) {
	var isDecompressed bool
	reply.Body, isDecompressed = searchGzip(reply.Body, x.mask, func() { x.broker.Failed(x.address, errValueInGzip) })
	if isDecompressed {
		reply.ContentLength = -1
		reply.Header.Del("Content-Length")
		reply.Header.Del("Content-Encoding")
	}
}

func (x exchange) fail(w http.ResponseWriter, r *http.Request, err error) {
	why := x.mask.text(err.Error())
	if r.Context().Err() == nil {
		x.broker.Failed(x.address, errors.New(why))
	}
	http.Error(w, "ws could not pass this on to "+x.address+": "+why, http.StatusBadGateway)
}
