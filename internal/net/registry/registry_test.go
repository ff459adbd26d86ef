package registry

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/ws/ws/internal/base/fault"
)

// ask asks a mock registry for a manifest, and returns the error as a user would get it.
func ask(t *testing.T, answer http.HandlerFunc) error {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			answer(w, r)
		}
	}))
	defer server.Close()
	reference, err := Parse(server.Listener.Addr().String() + "/work:latest")
	if err != nil {
		t.Fatal(err)
	}
	visit := Begin(t.Context(), reference.Context())
	defer visit.Close()
	_, err = remote.Get(reference, visit.Options()...)
	return visit.Explain(err)
}

func TestRefusalsAreExplained(t *testing.T) {
	causes := map[int]string{
		http.StatusUnauthorized: "wants a login",
		http.StatusForbidden:    "wants a login",
		http.StatusNotFound:     "does not have it",
		http.StatusBadRequest:   "400 Bad Request",
	}
	for status, cause := range causes {
		err := ask(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		if !errors.Is(err, fault.Failed) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%d gave %v", status, err)
		}
		// A result that is missing is given up on, so nothing else may look like that.
		if errors.Is(err, ErrMissing) != (status == http.StatusNotFound) {
			t.Errorf("%d gave %v, which is wrong about being missing", status, err)
		}
	}
}

func TestASilentRegistryIsGivenUpOn(t *testing.T) {
	setPatience(t, 50*time.Millisecond)
	err := ask(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if err == nil || !strings.Contains(err.Error(), "has been silent for 50ms") {
		t.Errorf("got %v", err)
	}
}

func TestBadReferences(t *testing.T) {
	for _, reference := range []string{"", "a.test/Upper:1", "a.test/work@sha256:short", "a.test/two words"} {
		if _, err := Parse(reference); !errors.Is(err, fault.Usage) {
			t.Errorf("%q gave %v", reference, err)
		}
	}
}
