package broker

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/ws/ws/internal/net/egress"
)

// Binding says which host may get a secret.
type Binding struct {
	// Name is the variable that holds the secret, or the secret's place in an agent's login.
	Name string
	// Host is HOST[:PORT] as the user wrote it. It is also a valid pattern for the allowlist.
	Host string
	rule egress.Rule // always with a port
}

const httpsPort = 443

// Parse reads NAME@HOST[:PORT]. The port is 443 by default. The host may be given as a URL, of which only the host and
// port count.
func Parse(spec string) (Binding, error) {
	name, host, _ := strings.Cut(spec, "@")
	if !isVariableName(name) || host == "" {
		// The message does not quote spec, which may hold the secret itself.
		return Binding{}, fmt.Errorf("it must be NAME@HOST[:PORT], where NAME is that of a variable")
	}
	host = HostOf(host)
	rules, err := egress.ParseRules(host)
	if err != nil {
		return Binding{}, fmt.Errorf("%s: %w", name, err)
	}
	rule := rules[0]
	if rule.Wildcard || rule.Preset {
		return Binding{}, fmt.Errorf("%s: %q stands for many hosts; name each that may get the value", name, host)
	}
	if rule.Port == 0 {
		rule.Port = httpsPort
	}
	return Binding{Name: name, Host: host, rule: rule}, nil
}

// HostOf returns the HOST:PORT of an http or https URL. It returns any other text unchanged.
func HostOf(place string) string {
	u, err := url.Parse(place)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return place
	}
	return egress.HostPort(u)
}

func isVariableName(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

// Bind returns a binding whose name need not be that of a variable, as for a token in an agent's login.
func Bind(name, host string) (Binding, error) {
	binding, err := Parse("LOGIN@" + host)
	binding.Name = name
	return binding, err
}
