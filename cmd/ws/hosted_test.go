package main

import (
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/ws/ws/internal/testing/hosted"
)

// hostedRegistry serves a registry at $REGISTRY that takes only standard media types, gives tokens for the password
// args[0], and throttles the first download of a blob for a second.
func hostedRegistry(ts *testscript.TestScript, _ bool, args []string) {
	hasThrottled := false
	server := httptest.NewServer(&hosted.Proxy{
		Behind:        hosted.InMemory(),
		StandardTypes: true,
		Password:      args[0],
		Throttle: func(r *http.Request) (retryAfter string, refuse bool) {
			if hasThrottled || r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/blobs/") {
				return "", false
			}
			hasThrottled = true
			return "1", true
		},
	})
	ts.Defer(server.Close)
	ts.Setenv("REGISTRY", server.Listener.Addr().String())
}
