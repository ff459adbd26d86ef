package policy

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// WithoutAgent returns the settings without what the agent's preset has added for the agent's own use: its hosts, and
// its logins if they hold only placeholders. Logins that the user doesn't have are left out too.
func (p Policy) WithoutAgent() Settings {
	s := p.Settings
	if p.Agent == "" {
		return s
	}
	preset, _ := forAgent(p.Preset) // Resolve has checked it
	s.AllowHost = slices.DeleteFunc(slices.Clone(s.AllowHost), func(host string) bool {
		return slices.Contains(preset.AllowHost, host)
	})
	s.Show = slices.DeleteFunc(slices.Clone(s.Show), func(path string) bool {
		return slices.Contains(preset.Show, path) && (p.Net == NetAllowlist || !fsx.Probe(path).Exists())
	})
	return s
}

// LooserThan lists the ways in which s allows more than own, each as a flag that would say so. Both must be resolved.
// Copy-on-write directories and the backend allow nothing, and the time limit and variables are each command's own.
func (s Settings) LooserThan(own Settings) (ways []string) {
	add := func(isLooser bool, way string) {
		if isLooser {
			ways = append(ways, text.Line(way))
		}
	}
	add(tighter(Profiles, s.Profile, own.Profile) != s.Profile, "--profile "+s.Profile)
	add(tighter(Nets, s.Net, own.Net) != s.Net, "--net "+s.Net)
	add(tighter(Runtimes, s.Runtime, own.Runtime) != s.Runtime, "--runtime "+s.Runtime)
	add(own.Image != "" && s.Image != own.Image, "no --image "+own.Image)
	for _, host := range s.AllowHost {
		isLimited := s.Net == NetAllowlist && own.Net == NetAllowlist
		add(isLimited && !slices.Contains(own.AllowHost, host), "--allow-host "+host)
	}
	for _, path := range s.Show {
		add(!slices.Contains(own.Show, path) && !slices.Contains(own.Share, path), "--show "+path)
	}
	for _, path := range s.Share {
		add(!slices.Contains(own.Share, path), "--share "+path)
	}
	for _, glob := range s.Hide {
		add(strings.HasPrefix(glob, "!") && !slices.Contains(own.Hide, glob), "--hide "+glob)
	}
	for _, glob := range own.Hide {
		add(!strings.HasPrefix(glob, "!") && !slices.Contains(s.Hide, glob), "no --hide "+glob)
	}
	for _, event := range own.KillOn {
		add(!slices.Contains(s.KillOn, event), "no --kill-on "+event)
	}
	add(exceeds(s.Memory, own.Memory), "more --memory")
	add(exceeds(s.Disk, own.Disk), "more --disk")
	add(exceeds(s.Pids, own.Pids), "more --pids")
	add(exceeds(s.CPUs, own.CPUs), "more --cpus")
	return ways
}

// exceeds reports whether a limit allows more than another. Zero is no limit.
func exceeds[T int | int64 | float64](limit, other T) bool {
	return other > 0 && (limit == 0 || limit > other)
}
