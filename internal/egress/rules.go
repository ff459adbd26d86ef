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
}

var presets = map[string]string{
	"@npm":        "registry.npmjs.org registry.yarnpkg.com",
	"@pypi":       "pypi.org files.pythonhosted.org",
	"@go":         "proxy.golang.org sum.golang.org",
	"@crates":     "crates.io index.crates.io static.crates.io",
	"@debian":     "deb.debian.org security.debian.org",
	"@code-hosts": "github.com api.github.com codeload.github.com *.githubusercontent.com gitlab.com bitbucket.org codeberg.org",
}

// Presets returns the names of the built-in lists of hosts.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// ParseRules reads patterns of the form HOST[:PORT], *.DOMAIN[:PORT] or @PRESET.
func ParseRules(patterns ...string) (rules []Rule, _ error) {
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, "@") {
			if presets[pattern] == "" {
				return nil, fmt.Errorf("%q is not one of the presets %s", pattern, strings.Join(Presets(), ", "))
			}
			for host := range strings.FieldsSeq(presets[pattern]) {
				host, wildcard := strings.CutPrefix(host, "*.")
				rules = append(rules, Rule{host, 80, wildcard, true}, Rule{host, 443, wildcard, true})
			}
			continue
		}
		var rule Rule
		host, portText, err := net.SplitHostPort(pattern)
		if err != nil {
			host = strings.Trim(pattern, "[]")
		} else if rule.Port, err = strconv.Atoi(portText); err != nil || rule.Port < 1 || rule.Port > 65535 {
			host = ""
		}
		host, rule.Wildcard = strings.CutPrefix(host, "*.")
		var ok bool
		if rule.Host, ok = canonical(host); !ok {
			return nil, fmt.Errorf("%q is not HOST, HOST:PORT or *.DOMAIN", pattern)
		}
		if isLoopback(rule.Host) && rule.Port == 0 {
			return nil, fmt.Errorf("%q needs a port, as in %s", pattern, net.JoinHostPort(rule.Host, "8080"))
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// canonical gives a host one spelling, and refuses anything that is not a name or address.
func canonical(host string) (string, bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String(), address.Zone() == ""
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return host, host != "" && len(host) < 254 && strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// exact reports whether the user named this very host.
func (r Rule) exact() bool { return !r.Wildcard && !r.Preset }

func (r Rule) matches(host string, port int) bool {
	if r.Port != 0 && r.Port != port {
		return false
	} else if r.Wildcard {
		_, err := netip.ParseAddr(host)
		return err != nil && strings.HasSuffix(host, "."+r.Host)
	}
	return host == r.Host || r.Host == "localhost" && host == "127.0.0.1" || r.Host == "127.0.0.1" && host == "localhost"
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
			addresses = append(addresses, net.JoinHostPort(strings.Replace(r.Host, "localhost", "127.0.0.1", 1), strconv.Itoa(r.Port)))
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func public(address netip.Addr) bool {
	address = address.Unmap()
	if bytes := address.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(address) {
		address = netip.AddrFrom4([4]byte(bytes[12:])) // NAT64
	}
	for reserved := range strings.FieldsSeq("0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4 ::/96 64:ff9b:1::/48 2002::/16 fec0::/10") {
		if netip.MustParsePrefix(reserved).Contains(address) {
			return false
		}
	}
	return address.IsGlobalUnicast() && !address.IsPrivate()
}
