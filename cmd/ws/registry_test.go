package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// registryHost has no address. Only the proxy that registry starts knows it.
const registryHost = "registry.ws.test"

// registry serves git, npm and Go over TLS to those who have the key args[0], and points the environment at it.
func registry(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewUnstartedServer(guarded(args[0]))
	certificate := selfSigned(ts)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.EnableHTTP2 = true
	server.StartTLS()
	ts.Defer(server.Close)
	proxy := httptest.NewServer(tunnelTo(server.Listener.Addr().String()))
	ts.Defer(proxy.Close)

	bundle := ts.Getenv("ELSEWHERE") + "/authority.pem"
	block := &pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}
	ts.Check(os.WriteFile(bundle, pem.EncodeToMemory(block), 0o644))
	ts.Setenv("SSL_CERT_FILE", bundle)
	ts.Setenv("https_proxy", proxy.URL)
}

func guarded(key string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case password != key && r.Header.Get("Authorization") != "Bearer "+key:
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/info/refs"):
			fmt.Fprintf(w, "%040d\trefs/heads/admitted\n", 1)
		case strings.HasSuffix(r.URL.Path, "/HEAD"):
			fmt.Fprintln(w, "ref: refs/heads/admitted")
		case strings.HasSuffix(r.URL.Path, ".info"):
			fmt.Fprintln(w, `{"Version": "v1.0.0"}`)
		case strings.HasSuffix(r.URL.Path, ".mod"):
			fmt.Fprintln(w, "module ws.test/admitted")
		default:
			fmt.Fprintf(w, `{"username": "admitted", "key": %q}`+"\n", key)
		}
	}
}

func selfSigned(ts *testscript.TestScript) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ts.Check(err)
	template := &x509.Certificate{DNSNames: []string{registryHost}, NotAfter: time.Now().Add(time.Hour)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	ts.Check(err)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}
}

func tunnelTo(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != registryHost+":443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}
}
