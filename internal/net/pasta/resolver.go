package pasta

import (
	"errors"
	"net/netip"
	"strings"
)

// ResolverPath is the file that lists the name servers.
const ResolverPath = "/etc/resolv.conf"

// forwarder is the address at which pasta passes DNS queries on to the host's first IPv4 name server. It is from a
// range that is reserved for documentation, so it hides no real host.
const forwarder = "198.51.100.53"

// resolverFor returns the host's resolv.conf as the sandbox needs it, or "" if it needs no change. A name server on the
// host's loopback, such as systemd's, can be reached only through the forwarder.
func resolverFor(hosts string) (string, error) {
	var changed strings.Builder
	var hasLocal, hasIPv4, hasReachable bool
	for line := range strings.Lines(hosts) {
		server := nameServer(line)
		switch {
		case !server.IsLoopback():
			changed.WriteString(line)
			hasReachable = hasReachable || server.IsValid()
		case server.Is4() && !hasIPv4:
			changed.WriteString("nameserver " + forwarder + "\n")
			hasReachable = true
		}
		hasLocal = hasLocal || server.IsLoopback()
		hasIPv4 = hasIPv4 || server.Is4()
	}
	if !hasLocal {
		return "", nil
	}
	if !hasReachable {
		return "", errors.New("pasta can't reach a name server on the IPv6 loopback")
	}
	return changed.String(), nil
}

// nameServer returns the address that a line of resolv.conf names, or the zero address.
func nameServer(line string) (server netip.Addr) {
	if words := strings.Fields(line); len(words) >= 2 && words[0] == "nameserver" {
		server, _ = netip.ParseAddr(words[1]) // the C library skips a bad address too
	}
	return server
}
