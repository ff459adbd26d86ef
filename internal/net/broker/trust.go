package broker

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
)

// TrustVariables are those by which programs are told of certificate authorities.
var TrustVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "DENO_CERT",
	"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "npm_config_cafile",
}

// SystemBundle returns the file in which the distribution lists its authorities; "" if there is none.
func SystemBundle() string {
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
	}
	return ""
}

const certificateBlock = "CERTIFICATE"

// usersBundle returns the certificates that the user's own tools accept. Any key in those files stays behind.
func usersBundle(getenv func(string) string) (bundle []byte) {
	// Decoding the blocks would cost each run 2 ms.
	const begin, end = "-----BEGIN " + certificateBlock + "-----", "-----END " + certificateBlock + "-----"
	paths := []string{SystemBundle()}
	for _, name := range TrustVariables {
		paths = append(paths, cmp.Or(getenv(name), paths[0]))
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		data, _ := os.ReadFile(path) // then its hosts are refused, as by the user's tools
		for _, block := range bytes.SplitAfter(data, []byte(end)) {
			if at := bytes.LastIndex(block, []byte(begin)); at >= 0 && bytes.HasSuffix(block, []byte(end)) {
				bundle = append(append(bundle, block[at:]...), '\n')
			}
		}
	}
	return bundle
}

func usersRoots(getenv func(string) string) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(usersBundle(getenv))
	for _, dir := range filepath.SplitList(getenv("SSL_CERT_DIR")) {
		entries, _ := os.ReadDir(dir) // likewise
		for _, entry := range entries {
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			roots.AppendCertsFromPEM(data)
		}
	}
	return roots
}
