package registry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/testing/hosted"
)

func TestAPushCanKeepAwayFromTheStorage(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the storage was asked")
	}))
	defer storage.Close()
	proxy := &hosted.Proxy{}
	host := proxy.Start(t)
	registry := proxy.Behind
	var isUploaded atomic.Bool
	proxy.Behind = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead && strings.Contains(r.URL.Path, "/blobs/") {
			http.Redirect(w, r, storage.URL, http.StatusTemporaryRedirect)
			return
		}
		isUploaded.CompareAndSwap(false, r.Method == http.MethodPut)
		registry.ServeHTTP(w, r)
	})
	repository, err := name.NewRepository(host + "/work")
	if err != nil {
		t.Fatal(err)
	}
	visit := Begin(WithoutStorage(t.Context()), repository)
	defer visit.Close()
	err = remote.WriteLayer(repository, static.NewLayer([]byte("blob"), types.OCILayer), visit.Options()...)
	if err != nil || !isUploaded.Load() {
		t.Errorf("uploaded: %v, with the error %v", isUploaded.Load(), err)
	}
}
