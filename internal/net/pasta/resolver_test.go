package pasta

import "testing"

func TestResolverFor(t *testing.T) {
	const forwarded = "nameserver " + forwarder + "\n"
	for hosts, want := range map[string]string{
		"":                       "",
		"nameserver 192.0.2.1\n": "",
		"# nameserver 127.0.0.1\nnameserver 192.0.2.1": "",
		"nameserver 127.0.0.53\nsearch a.test\n":       forwarded + "search a.test\n",
		"nameserver ::1\nnameserver 127.0.0.1":         forwarded,
		"nameserver 192.0.2.1\nnameserver 127.0.0.1\n": "nameserver 192.0.2.1\n",
	} {
		if got, err := resolverFor(hosts); got != want || err != nil {
			t.Errorf("%q gives %q (%v), want %q", hosts, got, err, want)
		}
	}
	if got, err := resolverFor("nameserver ::1\n"); err == nil {
		t.Errorf("a server that can't be reached gives %q", got)
	}
}
