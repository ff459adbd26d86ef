package main

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/testing/hosted"
)

// The program "registry-front REGISTRY ADDRESS TOKEN-ADDRESS" stands in front of a test's registry, as a hosted
// service whose tokens come from another host. It throttles the result of a first attempt for six seconds, and then
// refuses it once, with a status that clients take for final. It takes no manifest for the repository "closed", and no
// more uploads for "filling" once that has the pods' image.
func registryFront() {
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Args[1]})
	var hasRefused, isFull atomic.Bool
	proxy := &hosted.Proxy{
		StandardTypes: true, Password: "made-up", TokenHost: os.Args[3], Throttle: throttleResults(),
	}
	proxy.Behind = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		if r.Method == http.MethodPut && strings.Contains(path, "/filling/manifests/") {
			isFull.Store(!strings.HasSuffix(path, "-check"))
		}
		hasNoRoom := isFull.Load() && strings.Contains(path, "/filling/blobs/uploads/")
		if hasNoRoom || strings.Contains(path, "/closed/manifests/") || isResult(r) && !hasRefused.Swap(true) {
			http.Error(w, "denied", http.StatusForbidden)
			return
		}
		r.SetBasicAuth("dev", "made-up")
		registry.ServeHTTP(w, r)
	})
	go func() { must(http.ListenAndServe(os.Args[3], proxy)) }()
	must(http.ListenAndServe(os.Args[2], proxy))
}

func isResult(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "-1")
}

func throttleResults() func(*http.Request) (string, bool) {
	var until time.Time
	return func(r *http.Request) (retryAfter string, refuse bool) {
		if isResult(r) && until.IsZero() {
			until = time.Now().Add(6 * time.Second)
		}
		if !isResult(r) || time.Now().After(until) {
			return "", false
		}
		fmt.Println("throttled")
		return "3", true
	}
}
