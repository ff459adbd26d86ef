//go:build unix

package policy

import (
	"slices"
	"strings"

	"github.com/ws/ws/secrets"
)

var basicVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "LANG", "LANGUAGE", "TZ", "NO_COLOR", "PWD",
}

// Environ returns the part of env that the task gets, and what --env adds.
func (p Policy) Environ(env []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		name, value, _ := strings.Cut(setting, "=")
		switch {
		case slices.Contains(p.Env, name):
			return false
		case p.Net != NetHost && strings.HasSuffix(strings.ToLower(name), "_proxy"):
			return true
		case p.Profile == Untrusted:
			return !slices.Contains(basicVariables, name) && !strings.HasPrefix(name, "LC_")
		}
		return p.Profile == Agent && secrets.SensitiveVariable(name, value)
	})
	added := slices.DeleteFunc(slices.Clone(p.Env), func(setting string) bool { return !strings.Contains(setting, "=") })
	return Set(kept, added...)
}

// Set returns env with each NAME=VALUE in place of any earlier value.
func Set(env []string, settings ...string) []string {
	for _, setting := range settings {
		prefix := setting[:strings.IndexByte(setting, '=')+1]
		env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, prefix) })
		env = append(env, setting)
	}
	return env
}

// Get returns a variable's value in env.
func Get(env []string, name string) (value string) {
	for _, setting := range env {
		if rest, ok := strings.CutPrefix(setting, name+"="); ok {
			value = rest
		}
	}
	return value
}
