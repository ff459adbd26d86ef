// Package hosted puts the rules of hosted registries in front of a registry that a test runs.
package hosted

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Proxy passes requests on to a registry, unless one of its rules refuses them. The zero value of a rule turns it off.
type Proxy struct {
	Behind http.Handler // the registry

	// StandardTypes refuses a manifest that has a media type which is not of an image, as GitLab does.
	StandardTypes bool
	// MostLayers refuses a manifest that has more layers, as ECR does.
	MostLayers int
	// Password makes every request need a token, as Docker Hub does. /token gives one to whoever has the password.
	Password string
	// TokenHost is where clients are sent for a token, if not to the registry itself. The proxy must serve there too.
	TokenHost string
	// Throttle says whether to answer a request with status 429, and with which Retry-After, if any. Calls of it do not
	// overlap. Each refusal also expires the tokens, as a long wait would.
	Throttle func(*http.Request) (retryAfter string, refuse bool)

	mutex  sync.Mutex
	epoch  int // the token that is valid
	issued int
}

// Start serves the proxy on loopback, in front of an empty registry in memory, and returns the address. It gives the
// test an empty home, so that no login of the user's is found.
func (p *Proxy) Start(t *testing.T) (host string) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_RUNTIME_DIR", home+"/run")
	for _, name := range []string{"DOCKER_CONFIG", "DOCKER_AUTH_CONFIG", "REGISTRY_AUTH_FILE", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	p.Behind = InMemory()
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// InMemory returns an empty registry that takes anything.
func InMemory() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// Tokens returns how many tokens the proxy has given out.
func (p *Proxy) Tokens() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.issued
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.admit(w, r) && p.checkManifest(w, r) {
		p.Behind.ServeHTTP(w, r)
	}
}

func refuse(w http.ResponseWriter, status int, code, detail string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors": [{"code": %q, "message": %q}]}`, code, detail)
}

// admit reports whether a request may pass, and otherwise answers it.
func (p *Proxy) admit(w http.ResponseWriter, r *http.Request) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if _, password, _ := r.BasicAuth(); r.URL.Path == "/token" && password == p.Password {
		p.issued++
		fmt.Fprintf(w, `{"token": "%d"}`, p.epoch)
		return false
	}
	if p.Password != "" && r.Header.Get("Authorization") != fmt.Sprint("Bearer ", p.epoch) {
		realm := "http://" + cmp.Or(p.TokenHost, r.Host) + "/token"
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="test"`, realm))
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
		return false
	}
	if p.Throttle == nil {
		return true
	}
	retryAfter, isRefused := p.Throttle(r)
	if retryAfter != "" {
		w.Header().Set("Retry-After", retryAfter)
	}
	if isRefused {
		p.epoch++
		refuse(w, http.StatusTooManyRequests, "TOOMANYREQUESTS", "rate exceeded")
	}
	return !isRefused
}

// checkManifest reports whether a request may pass, and otherwise answers it.
func (p *Proxy) checkManifest(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/manifests/") {
		return true
	}
	raw, _ := io.ReadAll(r.Body) // the registry refuses a manifest that is cut short or is no JSON
	r.Body = io.NopCloser(bytes.NewReader(raw))
	var manifest v1.Manifest
	_ = json.Unmarshal(raw, &manifest)
	if p.MostLayers > 0 && len(manifest.Layers) > p.MostLayers {
		refuse(w, http.StatusBadRequest, "MANIFEST_INVALID", "too many layers")
		return false
	}
	for _, blob := range append(manifest.Layers, manifest.Config) {
		kind := blob.MediaType
		if p.StandardTypes && kind != "" && !kind.IsConfig() && !kind.IsLayer() {
			refuse(w, http.StatusBadRequest, "MANIFEST_INVALID", "unknown media type: "+string(kind))
			return false
		}
	}
	return true
}
