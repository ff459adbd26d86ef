package session

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// An agent's MCP servers and hooks run in its sandbox, and most agents go on silently when one fails. ws opens nothing
// for them by itself: a port or a variable that a server gets, the agent's commands get too.

// warnOfAddons tells the user which of the agent's servers and hooks lack something in the sandbox, and which flags
// supply it.
func (t *task) warnOfAddons() {
	if t.policy.Agent == "" || t.view == nil {
		return
	}
	addons := t.project.User().Addons(t.policy.Agent, t.project.Root)
	if len(addons) == 0 {
		return
	}
	isHidden := t.view.Concealed()
	for _, addon := range addons {
		paths := t.pathsIn(addon)
		flags := slices.Concat(t.hostFlags(addon), t.variableFlags(addon, paths))
		for _, path := range paths {
			if isHidden(path) && !t.hasStandIn(path) {
				flags = append(flags, "--show "+text.Command(path))
			}
		}
		name := text.Line(addon.Name) + " in " + text.Path(t.project.Abbreviate(addon.File))
		slices.Sort(flags)
		if len(flags) > 0 {
			t.notifyOnce("the " + name + " won't work in the sandbox without: " +
				strings.Join(slices.Compact(flags), " "))
		}
		shown := broker.Conceal(addon.Definition, t.credentials)
		if t.hasStandIn(project.Resolve(addon.File)) && policy.WithoutTokens(shown) != shown {
			t.notifyOnce("the " + name + " won't get the key that is written there; " +
				"have it read a variable, and pass that with --secret NAME@HOST or --env NAME")
		}
	}
}

func (t *task) hasStandIn(path string) bool {
	return slices.ContainsFunc(t.view.StandIns, func(s policy.StandIn) bool { return s.Path == path })
}

// hostFlags returns the flags that allow the hosts which an addon names.
func (t *task) hostFlags(addon agent.Addon) (flags []string) {
	if t.policy.Net != policy.NetAllowlist && t.policy.Net != policy.NetNone {
		return nil
	}
	address := regexp.MustCompile(`\w+://[^\s"'<>|;)]+|\b(localhost|127\.0\.0\.1):\d+`)
	for _, value := range addon.Values {
		for _, place := range address.FindAllString(t.project.User().Expand(value), -1) {
			host := hostOf(place)
			isAllowed := func(r egress.Rule) bool { return r.Names(host, "") }
			if host != "" && !slices.ContainsFunc(slices.Concat(t.rules, t.granted), isAllowed) {
				flags = append(flags, "--allow-host "+text.Command(host))
			}
		}
	}
	return flags
}

// hostOf returns the HOST:PORT of a URL or of a bare address, or "" if that can't be allowed.
func hostOf(place string) string {
	if !strings.Contains(place, "://") {
		return place
	}
	u, err := url.Parse(place)
	if err != nil || u.Port() == "" && !strings.HasPrefix(u.Scheme, "http") {
		return ""
	}
	if _, err := egress.ParseRules(egress.HostPort(u)); err != nil {
		return ""
	}
	return egress.HostPort(u)
}

// pathsIn returns the real files and directories that an addon names, by a path or as a relative argument.
func (t *task) pathsIn(addon agent.Addon) (paths []string) {
	user := t.project.User()
	for _, value := range addon.Values {
		value = user.Expand(strings.NewReplacer("$CLAUDE_PROJECT_DIR", ".", "${CLAUDE_PROJECT_DIR}", ".",
			"$GEMINI_PROJECT_DIR", ".", `"`, "", "'", "").Replace(value))
		words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\n=;|&<>()", r) })
		for _, word := range append(words, value) {
			if rest, isInHome := strings.CutPrefix(word, "~/"); isInHome {
				word = user.Home + "/" + rest
			} else if !strings.HasPrefix(word, "/") {
				word = t.command.Dir + "/" + word
			}
			if path := project.Resolve(word); fsx.Probe(path).Exists() && path != t.project.Home {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// variableFlags returns the flags that pass on the withheld variables which an addon names, in its definition or in a
// script among paths. A server's key can be brokered for the server's own host.
func (t *task) variableFlags(addon agent.Addon, paths []string) (flags []string) {
	const longestScript = 256 << 10
	sources := slices.Clone(addon.Values)
	for _, path := range paths {
		if st := fsx.Probe(path); st.IsRegular() && st.Size <= longestScript {
			if script, err := os.ReadFile(path); err == nil && overlay.IsText(script) {
				sources = append(sources, string(script))
			}
		}
	}
	passed := t.withPlaceholders(t.policy.Environ(t.project.Env))
	host := hostOf(t.project.User().Expand(addon.URL))
	for _, setting := range t.project.Env {
		name, value, _ := strings.Cut(setting, "=")
		isWithheld := value != "" && policy.Get(passed, name) == ""
		if !isWithheld || strings.HasSuffix(strings.ToLower(name), "_proxy") { // the sandbox has a proxy of its own
			continue
		}
		switch mention := regexp.MustCompile(`\b` + regexp.QuoteMeta(strings.ToValidUTF8(name, "?")) + `\b`); {
		case !slices.ContainsFunc(sources, mention.MatchString):
		case strings.Contains(host, ":") && t.usesBroker():
			flags = append(flags, "--secret "+text.Command(name+"@"+host))
		default:
			flags = append(flags, "--env "+text.Command(name))
		}
	}
	return flags
}
