package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func serve(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(http.HandlerFunc(greet))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.Listener.Addr().String())
}

// listen serves HTTP too, so that curl can be the client.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("unix", args[0])
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	go func() { _ = http.Serve(listener, http.HandlerFunc(greet)) }()
}

func greet(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(w, strings.TrimSpace("hello "+r.Header.Get("Authorization")))
}
