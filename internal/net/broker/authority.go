package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/ws/ws/internal/net/egress"
)

// authority signs the certificates that tasks see. It can vouch only for the brokered hosts and the names beneath them.
type authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// newAuthority derives the authority's key from a seed, so that the commands of one sandbox accept the certificates of
// each other's brokers.
func newAuthority(seed [sha256.Size]byte, hosts []egress.Rule) (*authority, error) {
	// A key is above zero, and below the order of the curve.
	seed[0] = seed[0]&0x7f | 1
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
	if err != nil {
		return nil, err
	}
	template := newTemplate("ws credential broker")
	template.IsCA = true
	template.MaxPathLenZero = true
	template.KeyUsage = x509.KeyUsageCertSign
	constrain(template, hosts)
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	return &authority{key: key, certificate: certificate}, err
}

func newTemplate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-time.Hour),
		NotAfter:              now.AddDate(1, 0, 0),
		BasicConstraintsValid: true,
	}
}

// constrain limits the names and addresses that an authority can vouch for to those of the hosts.
func constrain(ca *x509.Certificate, hosts []egress.Rule) {
	ca.PermittedDNSDomainsCritical = true
	// A kind of name with no constraint would be unrestricted, so each list starts with an entry that no host has.
	ca.PermittedDNSDomains = []string{"invalid"}
	ca.PermittedIPRanges = []*net.IPNet{alone(net.IPv4zero.To4())}
	for _, host := range hosts {
		if host.Any {
			continue
		}
		names, addresses := identities(host)
		if len(names) > 0 && !slices.Contains(ca.PermittedDNSDomains, names[0]) {
			ca.PermittedDNSDomains = append(ca.PermittedDNSDomains, names...)
		}
		for _, address := range addresses {
			ca.PermittedIPRanges = append(ca.PermittedIPRanges, alone(address))
		}
	}
}

func alone(address net.IP) *net.IPNet {
	bits := 8 * len(address)
	return &net.IPNet{IP: address, Mask: net.CIDRMask(bits, bits)}
}

// identities returns the names and addresses by which a task may reach a rule's host.
func identities(rule egress.Rule) (names []string, addresses []net.IP) {
	host := rule.Host
	if slices.Contains([]string{"localhost", "127.0.0.1"}, host) {
		return []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1).To4()}
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return nil, []net.IP{address.AsSlice()}
	}
	return []string{host}, nil
}

func (a *authority) issue(host egress.Rule) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := newTemplate("a host behind the ws credential broker")
	template.DNSNames, template.IPAddresses = identities(host)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	encoded, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
}

func (a *authority) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: a.certificate.Raw})
}
