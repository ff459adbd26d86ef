package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/ws/ws/internal/net/relay"
)

// Denied is the reason for refusing a destination that the user has denied.
const Denied = "you denied it"

// Decision is the proxy's answer to one destination.
type Decision struct {
	Address string // host:port
	// Refused says why the destination was refused. It is "" if the destination was allowed.
	Refused string
	// Upload means that only an upload was refused, and that the host is allowed for downloads.
	Upload bool
}

// Ruling is the user's grant or denial of the destinations that a rule matches.
type Ruling struct {
	Rule
	Denied bool
	// Earlier means that the ruling was made before the command started. Such a denial gives way to a rule of the
	// command's that names the host exactly, because that rule is the user's later choice.
	Earlier bool
}

// Proxy judges and carries the outgoing connections of one command.
type Proxy struct {
	// Rules is the allowlist that the command started with.
	Rules []Rule
	// Rulings returns what the user has granted and denied so far, oldest first. The latest ruling on a destination
	// decides.
	Rulings func() ([]Ruling, error)
	// Decided is called with every decision.
	Decided func(Decision)
	// Upstream returns the upstream proxy for a URL, or nil for a direct connection. The field may be nil.
	Upstream func(*url.URL) (*url.URL, error)
	// Resolve looks up a name that the rules allow.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Intercept may return a connection to use in place of an allowed destination, or else nil. It must return a
	// connection if the destination has a Check. Package broker implements it.
	Intercept func(context.Context, Destination) (net.Conn, error)
}

// Destination is a host that a task may connect to, as it is offered to [Proxy.Intercept].
type Destination struct {
	Address string
	// Dial connects to the real host. It judges the address again, in case the user has denied it meanwhile.
	Dial func(context.Context) (net.Conn, error)
	// Check, if set, must accept each request before the request is passed on.
	Check func(*http.Request) error
}

// FromEnvironment returns a proxy that resolves names and goes upstream as the user's programs would.
func FromEnvironment(rules []Rule, getenv func(string) string) *Proxy {
	all := cmp.Or(getenv("all_proxy"), getenv("ALL_PROXY"))
	config := httpproxy.Config{
		HTTPProxy:  cmp.Or(getenv("http_proxy"), getenv("HTTP_PROXY"), all),
		HTTPSProxy: cmp.Or(getenv("https_proxy"), getenv("HTTPS_PROXY"), all),
		NoProxy:    cmp.Or(getenv("no_proxy"), getenv("NO_PROXY")),
	}
	resolve := func(ctx context.Context, host string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	return &Proxy{Rules: rules, Upstream: config.ProxyFunc(), Resolve: resolve}
}

// refusal is the error for a destination or request that is not allowed.
type refusal struct{ Decision }

func (r refusal) Error() string { return "ws blocked " + r.Address + ": " + r.Refused }

// decide reports a decision, and returns a refusal unless refused is "".
func (p *Proxy) decide(address, refused string) error {
	decision := Decision{Address: address, Refused: refused}
	p.Decided(decision)
	if refused != "" {
		return refusal{decision}
	}
	return nil
}

// route is how to reach a destination that is allowed.
type route struct {
	address  string
	direct   []netip.AddrPort
	upstream *url.URL

	matches       func(Rule) bool
	onlyDownloads bool
}

// route judges an address, reports the decision, and works out how to reach the address.
func (p *Proxy) route(ctx context.Context, scheme, address string) (r route, _ error) {
	name, portText, _ := net.SplitHostPort(address)
	host, ok := canonical(name)
	port, err := strconv.ParseUint(portText, 10, 16)
	if !ok || err != nil {
		return r, fmt.Errorf("%q is not a host and port", address)
	}
	r.address = net.JoinHostPort(host, strconv.Itoa(int(port)))
	r.matches = func(rule Rule) bool { return rule.matches(host, int(port)) }
	rules, refused := p.allowing(r.matches)
	r.onlyDownloads = !slices.ContainsFunc(rules, Rule.allowsAll)
	if refused != "" {
		return r, p.decide(r.address, refused)
	}
	if p.Upstream != nil {
		r.upstream, err = p.Upstream(&url.URL{Scheme: scheme, Host: r.address})
		if err != nil {
			return r, err
		}
	}
	literal, err := netip.ParseAddr(host)
	addresses := []netip.Addr{literal}
	if err != nil {
		// Behind an upstream proxy this machine may have no DNS. The upstream proxy must then judge the name.
		addresses, err = p.Resolve(ctx, host)
		if err != nil && r.upstream == nil {
			return r, errors.Join(p.decide(r.address, ""), err)
		}
	}
	for _, a := range addresses {
		if !public(a) && !slices.ContainsFunc(rules, Rule.exact) {
			return r, p.decide(r.address, "it resolves to a private address, which only its exact name allows")
		}
		r.direct = append(r.direct, netip.AddrPortFrom(a.Unmap(), uint16(port)))
	}
	return r, p.decide(r.address, "")
}

// allowing returns the rules that allow a destination, or else why none does.
func (p *Proxy) allowing(matches func(Rule) bool) (rules []Rule, refused string) {
	rulings, err := p.Rulings()
	if err != nil {
		return nil, "ws could not read what you have denied: " + err.Error()
	}
	var named []Rule
	for _, rule := range p.Rules {
		if !matches(rule) {
			continue
		}
		rules = append(rules, rule)
		if rule.exact() && !rule.Any && !rule.Mirror {
			named = append(named, rule)
		}
	}
	refused = "not on the allowlist"
	for _, ruling := range rulings {
		switch {
		case !matches(ruling.Rule):
		case !ruling.Denied:
			rules = append(rules, ruling.Rule)
		case ruling.Earlier:
			rules = slices.Clone(named)
			refused = Denied
		default:
			rules = nil
			refused = Denied
		}
	}
	if len(rules) == 0 {
		return nil, refused
	}
	return rules, ""
}

const dialTimeout = 15 * time.Second

func (r route) viaHTTP() bool {
	return r.upstream != nil && (r.upstream.Scheme == "http" || r.upstream.Scheme == "https")
}

// dial connects to the destination, or to an upstream HTTP proxy.
func (r route) dial(ctx context.Context) (conn net.Conn, err error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	switch {
	case r.upstream == nil:
		err = errors.New("no address for " + r.address)
		for _, address := range r.direct {
			conn, err = dialer.DialContext(ctx, "tcp", address.String())
			if err == nil {
				break
			}
		}
		return conn, err
	case r.upstream.Scheme == "http":
		return dialer.DialContext(ctx, "tcp", HostPort(r.upstream))
	case r.upstream.Scheme == "https":
		return (&tls.Dialer{NetDialer: dialer}).DialContext(ctx, "tcp", HostPort(r.upstream))
	}
	socks, err := proxy.FromURL(r.upstream, dialer)
	if err != nil {
		return nil, err
	}
	return socks.Dial("tcp", r.address)
}

// tunnel opens a byte stream to address, if that is allowed.
func (p *Proxy) tunnel(ctx context.Context, address string) (net.Conn, error) {
	r, err := p.route(ctx, "https", address)
	if err != nil {
		return nil, err
	}
	standIn, err := p.intercept(ctx, r)
	if standIn != nil || err != nil {
		return standIn, err
	}
	return r.open(ctx)
}

// intercept offers a route to Intercept. It returns nil if the client may talk to the destination itself.
func (p *Proxy) intercept(ctx context.Context, r route) (net.Conn, error) {
	if p.Intercept == nil && r.onlyDownloads {
		return nil, p.decide(r.address, "nothing can tell downloads from uploads here")
	} else if p.Intercept == nil {
		return nil, nil
	}
	to := Destination{Address: r.address}
	to.Dial = func(ctx context.Context) (net.Conn, error) {
		now, err := p.route(ctx, "https", r.address) // the user may have denied the host since
		if err != nil {
			return nil, err
		}
		return now.open(ctx)
	}
	if r.onlyDownloads {
		to.Check = func(request *http.Request) error { return p.checkDownload(r, request) }
	}
	return p.Intercept(ctx, to)
}

// open returns a byte stream to the destination, through the upstream proxy if there is one.
func (r route) open(ctx context.Context) (net.Conn, error) {
	conn, err := r.dial(ctx)
	if err != nil || !r.viaHTTP() {
		return conn, err
	}
	server := relay.Buffer(conn)
	if err := r.connect(server); err != nil {
		conn.Close()
		return nil, err
	}
	return server, nil
}

// connect asks an upstream HTTP proxy for a tunnel to the destination.
func (r route) connect(upstream relay.Buffered) error {
	request := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Opaque: r.address},
		Host:   r.address,
		Header: http.Header{},
	}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := request.Write(upstream.Conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(upstream.Reader, request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New("the upstream proxy answered " + response.Status)
	}
	return nil
}
