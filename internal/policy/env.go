package policy

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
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
		case p.Profile == Agent && (value == "" || name == "COREPACK_INTEGRITY_KEYS"): // those are public
			return false
		case p.Net != NetHost && strings.HasSuffix(strings.ToLower(name), "_proxy"):
			return true
		case p.Profile == Untrusted:
			return !slices.Contains(basicVariables, name) && !strings.HasPrefix(name, "LC_")
		}
		return p.Profile == Agent && secrets.SensitiveVariable(name, value) && !strings.HasPrefix(name, gitSetting)
	})
	if p.Profile == Agent {
		kept = p.withoutGitSecrets(kept)
	}
	kept = withoutJobServer(kept)
	added := slices.DeleteFunc(slices.Clone(p.Env), func(setting string) bool {
		return !strings.Contains(setting, "=")
	})
	return Set(kept, added...)
}

// InImage returns the environment of a task whose root is an image with variables of its own.
// Of the user's, those go that name what it doesn't have: a locale, or a path outside the project.
func (p Policy) InImage(env, images []string, project string) []string {
	isAskedFor := func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains(p.Env, name) || slices.Contains(p.Env, setting) || name == "HOME"
	}
	isStale := func(setting string) bool {
		name, value, _ := strings.Cut(setting, "=")
		isLocale := name == "LANG" || name == "LANGUAGE" || strings.HasPrefix(name, "LC_")
		return isLocale && !strings.HasPrefix(value, "C") ||
			strings.HasPrefix(value, "/") && !fsx.Within(value, project)
	}
	const usualPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	result := Set(slices.DeleteFunc(slices.Clone(env), isStale), usualPath)
	result = Set(result, images...)
	for _, setting := range env {
		if isAskedFor(setting) {
			result = Set(result, setting)
		}
	}
	return result
}

// gitSetting starts the variables that give git settings: COUNT, and a KEY_n and a VALUE_n for each.
const gitSetting = "GIT_CONFIG_"

// withoutGitSecrets puts a setting that means nothing in the place of each that holds a credential.
// With a gap, git would not start.
func (p Policy) withoutGitSecrets(env []string) []string {
	for _, setting := range slices.Clone(env) {
		name, key, _ := strings.Cut(setting, "=")
		number, isKey := strings.CutPrefix(name, gitSetting+"KEY_")
		valueName := gitSetting + "VALUE_" + number
		isParameters := strings.HasPrefix(name, gitSetting+"PARAMETERS")
		if !isKey && isParameters && HoldsGitSecret(key) && !slices.Contains(p.Env, name) {
			env = Set(env, name+"=")
		}
		if isKey && HoldsGitSecret(key+" "+Get(env, valueName)) && !slices.Contains(p.Env, valueName) {
			env = Set(env, name+"=ws.withheld", valueName+"=")
		}
	}
	return env
}

// HoldsGitSecret reports whether a setting of git's may be a credential.
func HoldsGitSecret(setting string) bool {
	lower := strings.ToLower(setting)
	signs := []string{"extraheader", "password", "token", "secret"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) }) ||
		secrets.SensitiveVariable("", setting)
}

// withoutJobServer takes out of make's flags the descriptors and the pipe that don't reach a task.
// It then counts its jobs itself.
func withoutJobServer(env []string) []string {
	for _, name := range []string{"MAKEFLAGS", "MFLAGS", "CARGO_MAKEFLAGS"} {
		if flags := Get(env, name); strings.Contains(flags, "--jobserver-") {
			words := slices.DeleteFunc(strings.Split(flags, " "), func(word string) bool {
				return strings.HasPrefix(word, "--jobserver-")
			})
			env = Set(env, name+"="+strings.Join(words, " "))
		}
	}
	return env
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
