package egress

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/ws/ws/internal/net/relay"
)

// The numbers of RFC 1928.
const (
	socksVersion          = 5
	socksNoAuthentication = 0
	socksNoMethod         = 0xff
	socksConnect          = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded   = 0
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksUnsupported = 7
)

// serveSOCKS speaks the part of RFC 1928 that is CONNECT without authentication.
func (p *Proxy) serveSOCKS(ctx context.Context, client net.Conn) {
	answer := func(code byte) {
		_, _ = client.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
	}
	if !answerSOCKSGreeting(client) {
		return
	}
	address, ok := readSOCKSRequest(client)
	if !ok {
		answer(socksUnsupported)
		return
	}
	server, err := p.tunnel(ctx, address)
	switch {
	case isRefusal(err):
		answer(socksNotAllowed)
	case err != nil:
		answer(socksUnreachable)
	default:
		answer(socksSucceeded)
		relay.Join(ctx, client, server, 0)
	}
}

// answerSOCKSGreeting reports whether the client can do without authentication.
func answerSOCKSGreeting(client net.Conn) bool {
	var greeting [2]byte // version, number of methods
	_, err := io.ReadFull(client, greeting[:])
	methods := make([]byte, greeting[1])
	if err == nil {
		_, err = io.ReadFull(client, methods)
	}
	chosen := byte(socksNoMethod)
	if err == nil && slices.Contains(methods, socksNoAuthentication) {
		chosen = socksNoAuthentication
	}
	_, _ = client.Write([]byte{socksVersion, chosen})
	return chosen == socksNoAuthentication
}

// readSOCKSRequest returns where the client asks to connect.
func readSOCKSRequest(client net.Conn) (address string, ok bool) {
	var failed error
	read := func(n int) []byte {
		data := make([]byte, n)
		if failed == nil {
			_, failed = io.ReadFull(client, data)
		}
		return data
	}
	header := read(4) // version, command, reserved, kind of address
	var host string
	switch header[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case socksName:
		length := read(1)[0]
		host = string(read(int(length)))
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	}
	port := binary.BigEndian.Uint16(read(2))
	return net.JoinHostPort(host, strconv.Itoa(int(port))), failed == nil && header[1] == socksConnect
}
