// Package egress is the only way out of a sandbox that has a network allowlist:
// a proxy that speaks HTTP, CONNECT and SOCKS5.
//
// A name is matched before it is resolved, so a refused one doesn't even leak
// through DNS. What a wildcard or preset allows must resolve to a public
// address, and the proxy connects to the very address that it checked. Only a
// host that the user named exactly may be private.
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

// Rule allows a host, or with Wildcard the names beneath it.
type Rule struct {
	Host     string
	Port     int // 0 for any
	Wildcard bool
	Preset   bool
	Mirror   bool // the user's tools name it in the place of a preset's host
	Any      bool // it is for every host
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

// splitPort gives port 0 for a pattern that has none.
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

// exact reports whether the user named this very host.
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

// IsLoopback reports whether the rule is for this machine.
func (r Rule) IsLoopback() bool { return isLoopback(r.Host) }

// Names reports whether the rule is for HOST:PORT, or for HOST with a scheme's usual port.
func (r Rule) Names(address, scheme string) bool {
	host, port, validPort := splitPort(HostPort(&url.URL{Scheme: scheme, Host: address}))
	host, validHost := canonical(host)
	return validPort && validHost && r.matches(host, port)
}

// Covers reports whether the pattern outer stands for all that inner does.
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

// Forwards returns the host's loopback addresses that the rules open. Programs
// don't use a proxy for those, so the sandbox listens on them itself.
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

// reservedRanges are not public, though netip takes them for global and not private.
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
