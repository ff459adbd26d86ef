// Package egress is the only way out of a sandbox that has a network allowlist: a proxy that speaks HTTP, CONNECT and
// SOCKS5 on one port.
//
// A [Rule] allows a host. A preset, such as @npm, is a built-in list of rules, and a mirror is a host that the user's
// tools use in place of a preset's host. A [Ruling] is a grant or a denial that the user has recorded, and a [Decision]
// is the proxy's answer to one destination. The upstream proxy is the user's own proxy, if the environment names one.
//
// The proxy keeps these invariants:
//   - A name is matched before it is resolved, so a refused name does not leak through DNS.
//   - A host that a wildcard or a preset allows must resolve to a public address, and the proxy connects to the very
//     address that it checked. Only a host that is named exactly may be private.
//   - Presets and mirrors allow only downloads.
//   - If the rulings can't be read, nothing is allowed.
//
// For example, npm sends "CONNECT registry.npmjs.org:443". The rules of @npm match, no ruling denies the host, and the
// name resolves to a public address. The proxy reports that decision. Because only downloads are allowed, it joins the
// client to the connection that [Proxy.Intercept] returns, which ends the TLS and checks each request: a GET passes,
// and the PUT of "npm publish" gets a 403.
package egress

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Rule allows one host, or the names beneath a domain.
type Rule struct {
	// Host is a name in lower case, or an IP address.
	Host string
	// Port is 0 for any port.
	Port int
	// Wildcard means that the rule is for the names beneath Host, and not for Host itself.
	Wildcard bool
	// Preset means that the rule comes from a preset.
	Preset bool
	// Mirror means that the user's tools name the host in place of a preset's host.
	Mirror bool
	// Any means that the rule is for every host and port.
	Any bool
}

var presets = map[string]string{
	// The last two hosts of @npm are for corepack and node-gyp.
	"@npm":    "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org",
	"@pypi":   "pypi.org files.pythonhosted.org",
	"@go":     "proxy.golang.org sum.golang.org storage.googleapis.com", // large modules are redirected to the last
	"@crates": "crates.io index.crates.io static.crates.io",
	"@debian": "deb.debian.org security.debian.org",
	"@code-hosts": "github.com api.github.com codeload.github.com *.githubusercontent.com " +
		"gitlab.com bitbucket.org codeberg.org",
}

// Presets returns the names of the built-in lists of hosts.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// PresetRules returns the rules of all presets.
func PresetRules() (rules []Rule) {
	for _, preset := range Presets() {
		rules = appendPreset(rules, preset)
	}
	return rules
}

// ParseRules reads patterns of the form HOST[:PORT], *.DOMAIN[:PORT] or @PRESET.
func ParseRules(patterns ...string) (rules []Rule, _ error) {
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, "@") {
			if presets[pattern] == "" {
				return nil, fmt.Errorf("%q is not one of the presets %s", pattern, strings.Join(Presets(), ", "))
			}
			rules = appendPreset(rules, pattern)
			continue
		}
		rule, err := parseRule(pattern)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

const (
	httpPort      = 80
	httpsPort     = 443
	maxPort       = 65535
	maxNameLength = 253
)

func appendPreset(rules []Rule, preset string) []Rule {
	for pattern := range strings.FieldsSeq(presets[preset]) {
		host, wildcard := strings.CutPrefix(pattern, "*.")
		for _, port := range []int{httpPort, httpsPort} {
			rules = append(rules, Rule{Host: host, Port: port, Wildcard: wildcard, Preset: true})
		}
	}
	return rules
}

func parseRule(pattern string) (Rule, error) {
	host, port, validPort := splitPort(pattern)
	host, wildcard := strings.CutPrefix(host, "*.")
	host, validHost := canonical(host)
	if !validPort || !validHost {
		return Rule{}, fmt.Errorf("%q is not HOST, HOST:PORT or *.DOMAIN", pattern)
	}
	if isLoopback(host) && port == 0 {
		return Rule{}, fmt.Errorf("%q needs a port, as in %s", pattern, net.JoinHostPort(host, "8080"))
	}
	return Rule{Host: host, Port: port, Wildcard: wildcard}, nil
}

// splitPort splits HOST[:PORT]. The port is 0 if the pattern has none.
func splitPort(pattern string) (host string, port int, valid bool) {
	host, portText, err := net.SplitHostPort(pattern)
	if err != nil {
		return strings.Trim(pattern, "[]"), 0, true
	}
	port, err = strconv.Atoi(portText)
	return host, port, err == nil && port >= 1 && port <= maxPort
}

// canonical gives a host one spelling, and refuses anything that is not a name or address.
func canonical(host string) (string, bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String(), address.Zone() == ""
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	wellSpelled := strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
	return host, host != "" && len(host) <= maxNameLength && wellSpelled
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// exact reports whether the rule names its very host, and comes from neither a wildcard nor a preset.
func (r Rule) exact() bool { return !r.Wildcard && !r.Preset }

func (r Rule) matches(host string, port int) bool {
	if r.Any {
		return true
	}
	if r.Port != 0 && r.Port != port {
		return false
	}
	if r.Wildcard {
		_, err := netip.ParseAddr(host)
		return err != nil && strings.HasSuffix(host, "."+r.Host)
	}
	switch r.Host {
	case "localhost", "127.0.0.1":
		return host == "localhost" || host == "127.0.0.1"
	}
	return host == r.Host
}

// IsLoopback reports whether the rule is for this machine's loopback.
func (r Rule) IsLoopback() bool { return isLoopback(r.Host) }

// Names reports whether the rule matches an address. An address without a port gets the scheme's usual port.
func (r Rule) Names(address, scheme string) bool {
	host, port, validPort := splitPort(HostPort(&url.URL{Scheme: scheme, Host: address}))
	host, validHost := canonical(host)
	return validPort && validHost && r.matches(host, port)
}

// Covers reports whether the pattern outer allows every destination that the pattern inner allows.
func Covers(outer, inner string) bool {
	wide, err := ParseRules(outer)
	if err != nil {
		return false
	}
	narrow, err := ParseRules(inner)
	if err != nil {
		return false
	}
	for _, rule := range narrow {
		host := rule.Host
		if rule.Wildcard {
			host = "*." + host // a name that only a wildcard matches
		}
		if !slices.ContainsFunc(wide, func(r Rule) bool { return r.matches(host, rule.Port) }) {
			return false
		}
	}
	return true
}

// Forwards returns the addresses on the host's loopback that the rules allow. Programs don't use a proxy for loopback,
// so ws listens on the same addresses inside the sandbox, and serves them with [Proxy.Forward].
func Forwards(rules []Rule) (addresses []string) {
	for _, r := range rules {
		if isLoopback(r.Host) {
			host := strings.Replace(r.Host, "localhost", "127.0.0.1", 1)
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(r.Port)))
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// reservedRanges are not public, although package netip calls them global and not private.
const reservedRanges = "0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4 " +
	"::/96 64:ff9b:1::/48 2002::/16 fec0::/10"

func public(address netip.Addr) bool {
	address = address.Unmap()
	if bytes := address.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(address) {
		address = netip.AddrFrom4([4]byte(bytes[12:])) // NAT64
	}
	for reserved := range strings.FieldsSeq(reservedRanges) {
		if netip.MustParsePrefix(reserved).Contains(address) {
			return false
		}
	}
	return address.IsGlobalUnicast() && !address.IsPrivate()
}
