package broker

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/net/egress"
)

// Use is one request that got a value.
type Use struct{ Name, Address, Method, Path string }

// Options are what a Broker needs.
type Options struct {
	// Credentials returns them as they are now. A login's change when it is renewed.
	Credentials func() []Credential
	// Hosts are all that the broker may stand in for in the whole sandbox, whose other commands may have more values.
	Hosts []egress.Rule
	// Seed makes the key of its certificate authority, which is never stored.
	Seed   [sha256.Size]byte
	Getenv func(string) string // the user's environment
	// Used is called before a value is sent. If it fails, the request is refused.
	Used func(Use) error
	// Renewed stores the tokens that a refresh token has got, and returns their placeholders.
	Renewed func(spent Credential, tokens Renewal) (Renewal, error)
	// Failed hears why a host could not be reached or believed.
	Failed func(address string, why error)
}

// Broker serves one command.
type Broker struct {
	Options
	authority func() (*authority, error)
	roots     func() *x509.CertPool
	renewing  sync.Mutex

	mu    sync.Mutex
	hosts map[string]*host
}

// New returns a Broker. It opens nothing until Intercept is called.
func New(o Options) *Broker {
	authority := sync.OnceValues(func() (*authority, error) { return newAuthority(o.Seed, o.Hosts) })
	roots := sync.OnceValue(func() *x509.CertPool { return usersRoots(o.Getenv) })
	return &Broker{Options: o, authority: authority, roots: roots, hosts: map[string]*host{}}
}

// Bundle returns the certificates that a task is to trust: the user's, and the broker's own.
func (b *Broker) Bundle() ([]byte, error) {
	authority, err := b.authority()
	if err != nil {
		return nil, err
	}
	return append(authority.pem(), usersBundle(b.Getenv)...), nil
}

// credentialsFor returns those that an address may get.
func credentialsFor(address string, all []Credential) []Credential {
	return slices.DeleteFunc(slices.Clone(all), func(c Credential) bool { return !c.rule.Names(address, "") })
}

// host stands in for one address.
type host struct {
	address   string
	rule      egress.Rule
	broker    *Broker
	tls       *tls.Config
	transport *http.Transport
}

func (b *Broker) newHost(ctx context.Context, to egress.Destination) (*host, error) {
	rules, err := egress.ParseRules(to.Address)
	if err != nil {
		return nil, err
	}
	h := &host{address: to.Address, rule: rules[0], broker: b}
	authority, err := b.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.issue(h.rule)
	if err != nil {
		return nil, err
	}
	h.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	h.transport = &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return to.Dial(ctx) },
		TLSClientConfig:     &tls.Config{RootCAs: b.roots()},
		TLSHandshakeTimeout: 30 * time.Second,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 16,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
	}
	context.AfterFunc(ctx, h.transport.CloseIdleConnections)
	return h, nil
}
