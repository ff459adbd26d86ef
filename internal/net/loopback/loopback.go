// Package loopback lists the TCP servers that can be reached on this machine's loopback. It reads the kernel's tables,
// and connects to none of them.
package loopback

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Servers returns the loopback addresses at which something listens, by rising port.
func Servers() ([]netip.AddrPort, error) {
	v4, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return nil, fmt.Errorf("listing the servers on your loopback: %w", err)
	}
	// These two are missing on a machine without IPv6.
	v6, _ := os.ReadFile("/proc/net/tcp6")
	interfaces, _ := os.ReadFile("/proc/net/if_inet6")
	hasIPv6 := strings.Contains(string(interfaces), hex.EncodeToString(netip.IPv6Loopback().AsSlice()))
	return serversIn(string(v4)+string(v6), hasIPv6), nil
}

// serversIn reads tables in the format of /proc/net/tcp. hasIPv6 says whether the loopback has the address ::1.
func serversIn(tables string, hasIPv6 bool) (servers []netip.AddrPort) {
	const listening = "0A"
	for line := range strings.Lines(tables) {
		columns := strings.Fields(line)
		if len(columns) < 4 || columns[3] != listening {
			continue
		}
		bound := parseAddress(columns[1])
		ip := bound.Addr().Unmap()
		if ip.IsLoopback() {
			servers = append(servers, netip.AddrPortFrom(ip, bound.Port()))
		}
		if ip.IsUnspecified() { // a server at :: usually takes IPv4 too
			servers = append(servers, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port()))
		}
		if ip == netip.IPv6Unspecified() && hasIPv6 {
			servers = append(servers, netip.AddrPortFrom(netip.IPv6Loopback(), bound.Port()))
		}
	}
	slices.SortFunc(servers, func(a, b netip.AddrPort) int {
		return cmp.Or(cmp.Compare(a.Port(), b.Port()), a.Compare(b))
	})
	return slices.Compact(servers)
}

// parseAddress reads IP:PORT in hex, where the IP is printed as 32-bit words of this machine's byte order. Anything
// else gives an address that is not valid.
func parseAddress(column string) netip.AddrPort {
	ipDigits, portDigits, _ := strings.Cut(column, ":")
	raw, _ := hex.DecodeString(ipDigits)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	ip, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portDigits, 16, 16)
	return netip.AddrPortFrom(ip, uint16(port))
}
