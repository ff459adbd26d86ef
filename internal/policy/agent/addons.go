package agent

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Addon is an MCP server or a hook in the user's settings for an agent.
type Addon struct {
	Name string // as in "MCP server docs" or "hook Stop"
	File string // the settings that define it
	URL  string // for a server that the agent connects to, and otherwise ""
	// Values are the strings in its definition: commands, arguments, addresses, headers and variables.
	Values []string
	// Definition is the whole definition, as JSON.
	Definition string
}

// addonFiles lists the settings in which each agent finds servers and hooks. A relative path is in the project.
var addonFiles = map[string][]string{
	"claude": {
		claudeStatePath, claudeDir + "/settings.json", ".mcp.json", ".claude/settings.json",
		".claude/settings.local.json",
	},
	"codex":  {codexDir + "/config.toml", codexDir + "/hooks.json", ".codex/config.toml", ".codex/hooks.json"},
	"gemini": {geminiDir + "/settings.json", ".gemini/settings.json"},
	"opencode": {
		openCodeConfig + "/opencode.json", openCodeConfig + "/opencode.jsonc", "${OPENCODE_CONFIG}",
		"opencode.json", "opencode.jsonc",
	},
	"pi": {piDir + "/mcp.json", ".pi/mcp.json"},
}

// Addons returns the enabled servers and hooks that the user's real settings give a built-in agent in a project.
func (u User) Addons(agent, project string) (addons []Addon) {
	for _, path := range addonFiles[agent] {
		if path[0] != '$' {
			path = strings.ReplaceAll(project, "$", "${$}") + "/" + path
		}
		for _, file := range u.Paths(path) {
			settings := decodeSettings(file, u.read(path))
			addons = append(addons, addonsIn(file, settings)...)
			own := objectAt(objectAt(settings, "projects"), project) // only Claude Code has servers there
			addons = append(addons, addonsIn(file, own)...)
		}
	}
	return addons
}

// decodeSettings reads TOML, or JSON that may have comments and trailing commas. The result is nil for anything else:
// the agent says what is wrong with it.
func decodeSettings(file string, data []byte) (settings map[string]any) {
	if strings.HasSuffix(file, ".toml") {
		_ = toml.Unmarshal(data, &settings)
		return settings
	}
	if len(data) == 0 || json.Unmarshal(data, &settings) == nil {
		return settings
	}
	const quoted = `("(?:[^"\\]|\\.)*")`
	data = regexp.MustCompile(quoted+`|//.*|(?s:/\*.*?\*/)`).ReplaceAll(data, []byte("$1"))
	data = regexp.MustCompile(quoted+`|,(\s*[]}])`).ReplaceAll(data, []byte("$1$2"))
	_ = json.Unmarshal(data, &settings)
	return settings
}

func objectAt(object map[string]any, key string) map[string]any {
	member, _ := object[key].(map[string]any)
	return member
}

func addonsIn(file string, settings map[string]any) (addons []Addon) {
	add := func(name string, definition any) {
		fields, _ := definition.(map[string]any)
		if definition == nil || fields["enabled"] == false || fields["disabled"] == true {
			return
		}
		url, _ := fields["url"].(string)
		streamed, _ := fields["httpUrl"].(string)
		data, _ := json.Marshal(definition) // a number that JSON lacks only hides a key
		addons = append(addons, Addon{name, file, cmp.Or(streamed, url), stringsIn(definition), string(data)})
	}
	for _, key := range []string{"mcpServers", "mcp_servers", "mcp", "hooks"} {
		kind := "MCP server "
		if key == "hooks" {
			kind = "hook "
		}
		definitions := objectAt(settings, key)
		for _, name := range slices.Sorted(maps.Keys(definitions)) {
			add(kind+name, definitions[name])
		}
	}
	add("hook notify", settings["notify"])
	add("status line", settings["statusLine"])
	return addons
}

// stringsIn returns the strings in a decoded value, except for those that are only for people to read.
func stringsIn(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			all = append(all, stringsIn(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "description" && key != "prompt" {
				all = append(all, stringsIn(value[key])...)
			}
		}
	}
	return all
}
