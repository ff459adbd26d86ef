package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy/agent"
)

// Agents returns every agent's preset, by name. Only the user's own file can add or change a preset.
func (c Config) Agents() map[string]agent.Preset { return agent.All(c.User.Agents) }

// Preset returns the preset of the named agent, or an error that lists the known agents.
func (c Config) Preset(name string) (agent.Preset, error) {
	preset, known := c.Agents()[name]
	if !known {
		return preset, fault.New(fault.Usage, "there is no agent %q", name).
			Next("name one of %s, or add [agent.NAME] to your configuration",
				strings.Join(agent.Names(c.User.Agents), ", "))
	}
	return preset, nil
}

// forAgent returns what a preset adds to the settings.
func forAgent(preset agent.Preset) (Settings, error) {
	user := preset.User
	s := Settings{Env: preset.Env, Timeout: Unlimited, Show: user.Everywhere(preset.Login...)}
	for _, place := range preset.AllowHost {
		s.AllowHost = append(s.AllowHost, broker.HostOf(user.Expand(place)))
	}
	for _, spec := range preset.Secret {
		spec = user.Expand(spec)
		binding, err := broker.Parse(spec)
		if err != nil {
			return s, err
		}
		// The host is allowed even if the variable is not set, because the key may be in the agent's login instead.
		s.AllowHost = append(s.AllowHost, binding.Host)
		if user.Getenv(binding.Name) != "" {
			s.Secret = append(s.Secret, binding.Name+"@"+binding.Host) // a URL can hold a password
		}
	}
	slices.Sort(s.Secret)
	s.Secret = slices.Compact(s.Secret)
	slices.Sort(s.AllowHost)
	s.AllowHost = slices.Compact(s.AllowHost)
	return s, s.validate()
}

// addAgent fits the named agent's preset to one start, and applies the preset's settings to the policy.
func (c Config) addAgent(p *Policy, name string, start agent.Start) (err error) {
	p.Preset, err = c.Preset(name)
	if err != nil {
		return err
	}
	p.Preset, err = p.Preset.For(c.user(), start)
	if err != nil {
		return fault.New(fault.Usage, "agent %s: %w", name, err).Next("correct that")
	}
	settings, err := forAgent(p.Preset)
	if err != nil {
		return fault.New(fault.Usage, "agent %s: %w", name, err).
			Next("correct its preset, or the variable that names its host")
	}
	p.override(settings)
	p.Agent = name
	return nil
}

func (c Config) user() agent.User { return agent.User{Home: c.Home, Getenv: c.Getenv} }

// checkAgent checks the values of one [agent.NAME] section.
func (r *reader) checkAgent(name string, preset agent.Preset) {
	if !regexp.MustCompile(`^\w[\w-]*$`).MatchString(name) {
		r.check("agent", name, errors.New("a name has letters, digits, dashes and underscores"))
	}
	// A value with a variable can be checked only when the agent starts.
	isFixed := func(text string) bool { return !strings.Contains(text, "$") }
	for _, place := range preset.AllowHost {
		if _, err := egress.ParseRules(broker.HostOf(place)); isFixed(place) {
			r.check("allow-host", place, err)
		}
	}
	for _, spec := range preset.Secret {
		if _, err := broker.Parse(spec); isFixed(spec) {
			r.check("secret", spec, err)
		}
	}
	for key, paths := range map[string][]string{
		"conversations": preset.Conversations,
		"databases":     preset.Databases,
		"login":         preset.Login,
		"private":       preset.Private,
	} {
		for _, path := range paths {
			if !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "$") {
				r.check(key, path, errors.New("a path here starts with ~/, / or a variable"))
			}
		}
	}
}
