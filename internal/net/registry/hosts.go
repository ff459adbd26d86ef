package registry

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// A registry may send a client to other hosts: for a token, for an upload, or to the storage that has a blob. This file
// is for a caller whose network lets it reach only some hosts.

type (
	contactsKey  struct{}
	noStorageKey struct{}
)

// WithContacts returns a context in which a Visit calls note with the HOST:PORT of each request that gets a response.
// The calls may overlap.
func WithContacts(ctx context.Context, note func(address string)) context.Context {
	return context.WithValue(ctx, contactsKey{}, note)
}

// WithoutStorage returns a context in which a push does not follow a redirect to ask whether the registry's storage
// has a blob. It uploads the blob again instead.
func WithoutStorage(ctx context.Context) context.Context {
	return context.WithValue(ctx, noStorageKey{}, true)
}

// heard is called with each response, and may change it.
func (v *Visit) heard(request *http.Request, response *http.Response) {
	if note, _ := v.ctx.Value(contactsKey{}).(func(string)); note != nil {
		note(addressOf(request.URL))
	}
	asksForBlob := request.Method == http.MethodHead && strings.Contains(request.URL.Path, "/blobs/")
	isRedirect := response.StatusCode/100 == 3
	if asksForBlob && isRedirect && v.ctx.Value(noStorageKey{}) != nil {
		response.StatusCode = http.StatusNotFound
	}
}

func addressOf(u *url.URL) string {
	usual := map[string]string{"http": "80", "https": "443"}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usual[u.Scheme]))
}
