package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
)

// These tests only ask for a route, so nothing is dialled and no real name is resolved.
func TestWhatIsAllowed(t *testing.T) {
	for _, c := range []struct {
		rule, address, resolvesTo string
		allowed                   bool
	}{
		{"a.test", "A.test.:443", "203.0.113.1", true},
		{"a.test", "a.test:443", "10.0.0.1", true},
		{"a.test:80", "a.test:443", "", false},
		{"a.test", "b.a.test:443", "", false},
		{"*.a.test", "b.c.a.test:443", "203.0.113.1", true},
		{"*.a.test", "a.test:443", "", false},
		{"*.a.test", "nota.test:443", "", false},
		{"*.0.0.1", "127.0.0.1:443", "", false},
		{"*.a.test", "b.a.test:443", "127.0.0.1", false},
		{"*.a.test", "b.a.test:443", "::ffff:192.168.0.1", false},
		{"*.a.test", "b.a.test:443", "169.254.0.1", false},
		{"*.a.test", "b.a.test:443", "100.64.0.1", false},
		{"*.a.test", "b.a.test:443", "64:ff9b::a00:1", false},
		{"*.a.test", "b.a.test:443", "fd00::1", false},
		{"*.a.test", "b.a.test:443", "0.0.0.0", false},
		{"*.a.test", "b.a.test:443", "203.0.113.1 10.0.0.1", false},
		{"@crates", "crates.io:443", "203.0.113.1", true},
		{"@crates", "crates.io:22", "", false},
		{"@crates", "crates.io:443", "10.0.0.1", false},
	} {
		rules, err := ParseRules(c.rule)
		if err != nil {
			t.Fatal(err)
		}
		var decisions []Decision
		p := &Proxy{Rules: rules, Rulings: noRulings, Decided: func(d Decision) { decisions = append(decisions, d) }}
		p.Resolve = func(context.Context, string) (addresses []netip.Addr, _ error) {
			if c.resolvesTo == "" {
				t.Errorf("%v: a name that is not allowed was resolved", c)
			}
			for address := range strings.FieldsSeq(c.resolvesTo) {
				addresses = append(addresses, netip.MustParseAddr(address))
			}
			return addresses, nil
		}
		_, err = p.route(t.Context(), "https", c.address)
		if (err == nil) != c.allowed || len(decisions) != 1 || (decisions[0].Refused == "") != c.allowed {
			t.Errorf("%v: got %v and %v", c, err, decisions)
		}
	}
}

func noRulings() ([]Ruling, error) { return nil, nil }

// A ruling is +PATTERN for a grant, -PATTERN for a denial, and <PATTERN for a denial from before the command.
func TestTheLatestWordDecides(t *testing.T) {
	for _, c := range []struct {
		allowlist, rulings string
		allowed            bool
	}{
		{"", "+b.a.test", true},
		{"", "+b.a.test -b.a.test:443", false},
		{"", "+b.a.test -b.a.test:80", true},
		{"", "+*.a.test <B.a.test", false},
		{"", "+b.a.test:443 -*.a.test", false},
		{"", "-*.a.test +b.a.test", true},
		{"*.a.test", "<b.a.test", false},
		{"b.a.test", "-b.a.test", false},
		{"b.a.test", "<b.a.test", true},
	} {
		p := &Proxy{}
		p.Rules, _ = ParseRules(strings.Fields(c.allowlist)...)
		p.Rulings = func() (rulings []Ruling, _ error) {
			for word := range strings.FieldsSeq(c.rulings) {
				rules, err := ParseRules(word[1:])
				if err != nil {
					t.Fatal(err)
				}
				rulings = append(rulings, Ruling{Rule: rules[0], Denied: word[0] != '+', Earlier: word[0] == '<'})
			}
			return rulings, nil
		}
		_, refused := p.allowing(func(r Rule) bool { return r.matches("b.a.test", 443) })
		if (refused == "") != c.allowed {
			t.Errorf("%v: refused with %q", c, refused)
		}
	}
}

func TestUnreadableRulingsAllowNothing(t *testing.T) {
	p := &Proxy{Rules: []Rule{{Host: "a.test"}}, Rulings: func() ([]Ruling, error) { return nil, os.ErrPermission }}
	if rules, refused := p.allowing(func(Rule) bool { return true }); rules != nil || refused == "" {
		t.Errorf("got %v, %q", rules, refused)
	}
}

func TestBadRules(t *testing.T) {
	wrong := []string{"", "*", "http://a.test", "a.test:0", "a.test:x", "a b", "localhost", "127.0.0.1", "@nothing"}
	for _, rule := range wrong {
		if _, err := ParseRules(rule); err == nil {
			t.Errorf("%q was accepted", rule)
		}
	}
}

func TestGoesThroughAnUpstreamProxy(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dTpw" {
			w.WriteHeader(http.StatusProxyAuthRequired)
		}
		_, _ = io.WriteString(w, r.RequestURI)
	}))
	defer upstream.Close()
	p := FromEnvironment([]Rule{{Host: "a.test"}}, func(name string) string {
		return map[string]string{"all_proxy": "http://u:p@" + upstream.Listener.Addr().String()}[name]
	})
	p.Rulings = noRulings
	p.Decided, p.Resolve = func(Decision) {}, func(context.Context, string) ([]netip.Addr, error) {
		return nil, os.ErrNotExist
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go p.Serve(t.Context(), listener)
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Host: listener.Addr().String()})}}
	response, err := client.Get("http://a.test/x")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || string(body) != "http://a.test/x" {
		t.Errorf("a plain request got %s %q", response.Status, body)
	}
	tunnel, err := p.tunnel(t.Context(), "a.test:443")
	if err != nil {
		t.Fatalf("CONNECT: %v", err)
	}
	tunnel.Close()
}

func TestMirrorsComeFromTheUsersSettings(t *testing.T) {
	home := t.TempDir()
	err := os.WriteFile(
		home+"/.npmrc",
		[]byte("; registry=https://old.test/\n@corp:registry=https://npm.test:8443/x\ninit-url=https://blog.test\n"),
		0o600,
	)
	if err != nil {
		t.Fatal(err)
	}
	got := Mirrors(
		[]string{"@npm", "@go"},
		home,
		func(name string) string { return map[string]string{"GOPROXY": "http://go.test,direct"}[name] },
	)
	want := []Rule{{Host: "npm.test", Port: 8443, Mirror: true}, {Host: "go.test", Port: 80, Mirror: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
