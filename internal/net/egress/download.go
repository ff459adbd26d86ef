package egress

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/secrets"
)

// A preset's hosts take uploads from anyone who has an account there, so a task could publish what it has read.
// A preset therefore only lets a task download. Naming a host allows all requests to it.

// allowsAll reports whether the rule allows every request, and not only downloads.
func (r Rule) allowsAll() bool { return !r.Preset && !r.Mirror }

// queries are the endings of the paths to which tools POST in order to download: git's fetch, the batch request of Git
// LFS, and npm's audit.
var queries = []string{
	"/git-upload-pack", "/info/lfs/objects/batch",
	"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits/quick", "/-/npm/v1/security/audits",
}

// overrides are the headers that can make a server treat a request as another method or protocol.
var overrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "Upgrade"}

// isDownload reports whether a request only fetches data.
func isDownload(r *http.Request) bool {
	if slices.ContainsFunc(overrides, func(name string) bool { return r.Header.Get(name) != "" && !isH2C(r, name) }) {
		return false
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		return r.ContentLength == 0 && r.URL.Query().Get("service") != "git-receive-pack"
	case http.MethodPost:
		// On a code host, a repository's path comes before a query's ending. The host's API would take the same ending
		// for the name of a new file.
		isAPI := strings.HasPrefix(r.Host, "api.") || strings.HasPrefix(r.URL.Path, "/api/v") ||
			strings.HasPrefix(r.URL.Path, "/upload/") || strings.Contains(r.URL.Path, "..")
		path := r.URL.EscapedPath()
		isQuery := slices.ContainsFunc(queries, func(end string) bool { return strings.HasSuffix(path, end) })
		return isQuery && !isAPI && r.URL.RawQuery == ""
	}
	return false
}

// isH2C reports whether a header only offers HTTP/2, as cargo does. The offer is not passed on.
func isH2C(r *http.Request, header string) bool {
	return header == "Upgrade" && r.Header.Get(header) == "h2c"
}

// checkDownload refuses a request that is not a download, unless the user has meanwhile allowed all requests to the
// route's host.
func (p *Proxy) checkDownload(to route, r *http.Request) error {
	if isDownload(r) {
		r.Header.Del("Upgrade")
		return nil
	}
	if rules, _ := p.allowing(to.matches); slices.ContainsFunc(rules, Rule.allowsAll) {
		return nil
	}
	const format = "%.20s %.100q is no download, and a preset allows only those; --allow-host %s allows all"
	why := fmt.Sprintf(format, r.Method, secrets.Mask(r.URL.Path), to.address)
	decision := Decision{Address: to.address, Refused: why, Upload: true}
	p.Decided(decision)
	return refusal{decision}
}
