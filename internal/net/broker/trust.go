package broker

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
)

// TrustVariables are the environment variables that tell programs which file lists the certificate authorities to
// trust.
var TrustVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "DENO_CERT",
	"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "npm_config_cafile",
}

// SystemBundle returns the file in which the distribution lists its certificate authorities, or "" if there is none.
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

// usersBundle returns the certificates that the user's own tools accept. A private key in the same files is left out.
func usersBundle(getenv func(string) string) (bundle []byte) {
	// Decoding the blocks would cost each run 2 ms.
	const begin, end = "-----BEGIN " + certificateBlock + "-----", "-----END " + certificateBlock + "-----"
	paths := []string{SystemBundle()}
	for _, name := range TrustVariables {
		paths = append(paths, cmp.Or(getenv(name), paths[0]))
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		data, _ := os.ReadFile(path) // an unreadable file vouches for no host, as in the user's tools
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
		entries, _ := os.ReadDir(dir) // an unreadable directory vouches for no host
		for _, entry := range entries {
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			roots.AppendCertsFromPEM(data)
		}
	}
	return roots
}
