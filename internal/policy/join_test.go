package policy

import (
	"strings"
	"testing"
)

func TestLooserThan(t *testing.T) {
	own := Settings{
		Profile: Agent, Net: NetAllowlist, Runtime: Native, AllowHost: []string{"a.test", "b.test"},
		Hide: []string{"*.key"}, Share: []string{"/shared"}, KillOn: []string{KillOnPath}, Memory: 100,
	}
	for _, c := range []struct {
		want   string
		change func(*Settings)
	}{
		{"", func(*Settings) {}},
		{"", func(s *Settings) { s.Profile, s.Net, s.Runtime, s.Image = Untrusted, NetNone, GVisor, "debian" }},
		{"", func(s *Settings) { s.AllowHost, s.Share, s.Show = []string{"a.test"}, nil, []string{"/shared"} }},
		{"", func(s *Settings) { s.Memory, s.Pids, s.Hide = 50, 10, []string{"*.key", "more"} }},
		{"--profile standard, --net host", func(s *Settings) { s.Profile, s.Net = Standard, NetHost }},
		{"--allow-host c.test", func(s *Settings) { s.AllowHost = []string{"c.test"} }},
		{"--show /a, --share /b", func(s *Settings) { s.Show, s.Share = []string{"/a"}, []string{"/b"} }},
		{"--hide !x, no --hide *.key", func(s *Settings) { s.Hide = []string{"!x"} }},
		{"no --kill-on protected-path", func(s *Settings) { s.KillOn = nil }},
		{"more --memory", func(s *Settings) { s.Memory = 0 }},
		{"more --memory", func(s *Settings) { s.Memory = 101 }},
	} {
		running := own
		c.change(&running)
		if got := strings.Join(running.LooserThan(own), ", "); got != c.want {
			t.Errorf("%+v is looser by %q, want %q", running, got, c.want)
		}
	}
}
