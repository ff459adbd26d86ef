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

// Environ returns the task's environment: the variables of env that the profile lets through, and those that --env
// adds.
func (p Policy) Environ(env []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		name, value, _ := strings.Cut(setting, "=")
		switch {
		case slices.Contains(p.Env, name):
			return false
		case p.Profile == Agent && (value == "" || name == "COREPACK_INTEGRITY_KEYS"): // public keys
			return false
		case !IsOpen(p.Net) && IsProxySetting(setting):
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

// IsProxySetting reports whether NAME=VALUE is one of the variables that tell programs which proxy to use.
func IsProxySetting(setting string) bool {
	name, _, _ := strings.Cut(setting, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}

// InImage returns the environment of a task whose root is an image. images holds the image's own variables, which
// replace those of env, except for HOME and what --env asks for. A variable of env is dropped if it names something
// that the image may lack: a locale, or a path outside the project.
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

// gitSetting is the prefix of the variables that pass settings to git: COUNT, and a KEY_n and a VALUE_n for each
// setting.
const gitSetting = "GIT_CONFIG_"

// withoutGitSecrets replaces each git setting in env that holds a credential with a setting that means nothing. The
// setting can't just be removed, because git refuses to start if the numbers have a gap.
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

// HoldsGitSecret reports whether the text of a git setting, key and value, may hold a credential.
func HoldsGitSecret(setting string) bool {
	lower := strings.ToLower(setting)
	signs := []string{"extraheader", "password", "token", "secret"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) }) ||
		secrets.SensitiveVariable("", setting)
}

// withoutJobServer removes the job server from make's flags, because its descriptors and pipe don't reach a task. The
// task's make then counts its jobs itself.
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

// Get returns the last value of a variable in env, or "" if there is none.
func Get(env []string, name string) string {
	for _, setting := range slices.Backward(env) {
		if len(setting) > len(name) && setting[len(name)] == '=' && setting[:len(name)] == name {
			return setting[len(name)+1:]
		}
	}
	return ""
}
