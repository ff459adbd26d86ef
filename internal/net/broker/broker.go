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

// Use describes one request into which the broker put a credential's value. Name is the credential's name.
type Use struct{ Name, Address, Method, Path string }

// Options are what a Broker needs.
type Options struct {
	// Credentials returns the current credentials. Those of an agent's login change when the login is renewed.
	Credentials func() []Credential
	// Hosts are all the hosts that the broker's authority may vouch for. The list is for the whole sandbox, whose other
	// commands may have more credentials.
	Hosts []egress.Rule
	// Seed determines the key of the broker's certificate authority. The key is never stored.
	Seed [sha256.Size]byte
	// Getenv reads the user's environment, which says what certificates the user trusts.
	Getenv func(string) string
	// Used is called before a value is sent. If it fails, the request is refused.
	Used func(Use) error
	// Renewed stores the tokens that a refresh token was exchanged for, and returns their placeholders.
	Renewed func(spent Credential, tokens Renewal) (Renewal, error)
	// Failed is told why a request or a reply could not be passed on, as when a host is unreachable or its certificate
	// is not trusted.
	Failed func(address string, why error)
}

// Broker puts credentials into the requests of one command.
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

// credentialsFor returns the credentials that are bound to an address.
func credentialsFor(address string, all []Credential) []Credential {
	return slices.DeleteFunc(slices.Clone(all), func(c Credential) bool { return !c.rule.Names(address, "") })
}

// host answers a task's connections to one address, and passes their requests on to the real server.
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
