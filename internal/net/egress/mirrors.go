package egress

import (
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
)

// mirrorSource says where a preset's tools are told about a mirror: in environment variables, and under some keys of
// files in home. Each field is a list of words.
type mirrorSource struct{ variables, files, keys string }

// mirrorSources is keyed by preset.
var mirrorSources = map[string]mirrorSource{
	"@npm": {
		variables: "npm_config_registry NPM_CONFIG_REGISTRY YARN_REGISTRY COREPACK_NPM_REGISTRY",
		files:     ".npmrc .yarnrc .yarnrc.yml",
		keys:      "registry npmRegistryServer",
	},
	"@pypi": {
		variables: "PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX",
		files:     ".config/pip/pip.conf .pip/pip.conf /etc/pip.conf",
		keys:      "index-url",
	},
	"@go": {
		variables: "GOPROXY GOSUMDB",
		files:     ".config/go/env",
		keys:      "GOPROXY GOSUMDB",
	},
	"@crates": {
		files: ".cargo/config.toml .cargo/config",
		keys:  "registry index",
	},
}

// Mirrors returns rules for the registries that the user's own environment and
// tool configuration name, for the presets among patterns. The user chose those
// hosts, so they may be private. A project's files are never consulted.
func Mirrors(patterns []string, home string, getenv func(string) string) (rules []Rule) {
	for _, preset := range patterns {
		settings := mirrorSources[preset].settings(home, getenv)
		for _, word := range strings.FieldsFunc(strings.Join(settings, " "), separatesURLs) {
			u, err := url.Parse(strings.TrimPrefix(word, "sparse+"))
			if err == nil && (u.Scheme == "http" || u.Scheme == "https") {
				found, _ := ParseRules(HostPort(u)) // what isn't a host can't be a mirror
				for _, rule := range found {
					rule.Mirror = true
					rules = append(rules, rule)
				}
			}
		}
	}
	return rules
}

func separatesURLs(r rune) bool { return strings.ContainsRune(" \t\r\n,|=\"'", r) }

// settings returns the values and lines that may name a mirror.
func (s mirrorSource) settings(home string, getenv func(string) string) (settings []string) {
	for name := range strings.FieldsSeq(s.variables) {
		settings = append(settings, getenv(name))
	}
	for path := range strings.FieldsSeq(s.files) {
		if path[0] != '/' {
			path = home + "/" + path
		}
		data, _ := os.ReadFile(path)
		for line := range strings.Lines(string(data)) {
			if s.namesMirror(line) {
				settings = append(settings, line)
			}
		}
	}
	return settings
}

func (s mirrorSource) namesMirror(line string) bool {
	before, _, hasURL := strings.Cut(strings.TrimSpace(line), "http")
	isComment := strings.IndexAny(before, "#;") == 0
	if !hasURL || isComment {
		return false
	}
	return slices.ContainsFunc(strings.Fields(s.keys), func(key string) bool { return strings.Contains(before, key) })
}

// HostPort returns a URL's HOST:PORT, with the scheme's usual port if the URL names none.
func HostPort(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[u.Scheme]
	}
	return net.JoinHostPort(u.Hostname(), port)
}
