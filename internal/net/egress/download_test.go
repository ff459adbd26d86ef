package egress

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWhatCountsAsADownload(t *testing.T) {
	for request, want := range map[string]bool{
		"GET https://npm.test/left-pad":                                   true,
		"HEAD https://pypi.test/simple/":                                  true,
		"POST https://npm.test/-/npm/v1/security/advisories/bulk":         true,
		"GET https://code.test/a/b.git/info/refs?service=git-upload-pack": true,
		"POST https://code.test/a/b.git/git-upload-pack":                  true,

		"PUT https://npm.test/left-pad":                                    false,
		"POST https://pypi.test/legacy/":                                   false,
		"DELETE https://code.test/a/b":                                     false,
		"GET https://code.test/a/b.git/info/refs?service=git-receive-pack": false,
		"POST https://code.test/a/b.git/git-receive-pack":                  false,
		"POST https://api.code.test/graphql":                               false,
		"POST https://code.test/api/v4/projects/1/files/git-upload-pack":   false,
		"POST https://code.test/new/x%2Fgit-upload-pack":                   false,
		"POST https://store.test/bucket/git-upload-pack?uploads":           false,
	} {
		method, url, _ := strings.Cut(request, " ")
		if got := isDownload(httptest.NewRequest(method, url, nil)); got != want {
			t.Errorf("%s: %v", request, got)
		}
	}
	withBody := httptest.NewRequest("GET", "/", strings.NewReader("source"))
	overridden := httptest.NewRequest("GET", "/", nil)
	overridden.Header.Set("X-HTTP-Method-Override", "PUT")
	if isDownload(withBody) || isDownload(overridden) {
		t.Error("an upload passes for a GET")
	}
}
