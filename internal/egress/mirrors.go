package egress

import (
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
)

// mirrorSources says where each preset's tools are told about a mirror.
var mirrorSources = map[string]struct{ variables, files, keys string }{
	"@npm":    {"npm_config_registry NPM_CONFIG_REGISTRY YARN_REGISTRY COREPACK_NPM_REGISTRY", ".npmrc .yarnrc .yarnrc.yml", "registry npmRegistryServer"},
	"@pypi":   {"PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX", ".config/pip/pip.conf .pip/pip.conf /etc/pip.conf", "index-url"},
	"@go":     {"GOPROXY GOSUMDB", ".config/go/env", "GOPROXY GOSUMDB"},
	"@crates": {"", ".cargo/config.toml .cargo/config", "registry index"},
}

// Mirrors returns rules for the registries that the user's own environment and
// tool configuration name, for the presets among patterns. The user chose those
// hosts, so they may be private. A project's files are never consulted.
func Mirrors(patterns []string, home string, getenv func(string) string) (rules []Rule) {
	for _, preset := range patterns {
		source := mirrorSources[preset]
		var settings []string
		for name := range strings.FieldsSeq(source.variables) {
			settings = append(settings, getenv(name))
		}
		for path := range strings.FieldsSeq(source.files) {
			if path[0] != '/' {
				path = home + "/" + path
			}
			data, _ := os.ReadFile(path)
			for line := range strings.Lines(string(data)) {
				key, _, isURL := strings.Cut(strings.TrimSpace(line), "http")
				if isURL && strings.IndexAny(key, "#;") != 0 && slices.ContainsFunc(strings.Fields(source.keys), func(k string) bool { return strings.Contains(key, k) }) {
					settings = append(settings, line)
				}
			}
		}
		for _, word := range strings.FieldsFunc(strings.Join(settings, " "), func(r rune) bool { return strings.ContainsRune(" \t\r\n,|=\"'", r) }) {
			if u, err := url.Parse(strings.TrimPrefix(word, "sparse+")); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
				found, _ := ParseRules(hostPort(u)) // what isn't a host can't be a mirror
				rules = append(rules, found...)
			}
		}
	}
	return rules
}

func hostPort(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[u.Scheme]
	}
	return net.JoinHostPort(u.Hostname(), port)
}
