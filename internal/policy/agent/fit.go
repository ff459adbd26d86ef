package agent

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/pelletier/go-toml/v2"
)

// Each function here fits a built-in preset to one start: it finds this project's conversations, and the hosts that the
// user's real settings name, and adds the preset's own settings to those that the user gives.

// read returns the content of a file of the user's, without a byte order mark. A missing file is empty.
func (u User) read(path string) []byte {
	for _, path := range u.Paths(path) {
		data, _ := os.ReadFile(path) // the agent says what is wrong with its settings
		return bytes.TrimPrefix(data, []byte("\uFEFF"))
	}
	return nil
}

// set adds variables that an agent's settings define to the preset's User. A variable that is one of the preset's
// secrets also goes into Env, so that it is brokered too.
func (p *Preset) set(variables map[string]string) {
	getenv := p.User.Getenv
	p.User.Getenv = func(name string) string { return cmp.Or(variables[name], getenv(name)) }
	for _, spec := range p.Secret {
		if name, _, _ := strings.Cut(spec, "@"); variables[name] != "" {
			p.Env = append(slices.Clip(p.Env), name+"="+variables[name])
		}
	}
}

// allow adds a gateway's URL to the allowlist, and brokers the variable named key for that gateway. Either may be "".
func (p *Preset) allow(url, key string) {
	if !strings.HasPrefix(url, "http") || strings.ContainsAny(url, "{$") {
		return
	}
	p.AllowHost = append(slices.Clip(p.AllowHost), url)
	if variableName().MatchString(key) {
		p.Secret = append(slices.Clip(p.Secret), key+"@"+url)
	}
}

// allowVertex adds the host of a region of Vertex AI.
func (p *Preset) allowVertex(region string) {
	if regexp.MustCompile(`^[a-z0-9-]+$`).MatchString(region) {
		host := strings.TrimPrefix(region+"-aiplatform.googleapis.com", "global-")
		p.allow("https://"+host, "GOOGLE_API_KEY")
	}
}

// merged combines two JSON values: objects key by key, and lists one after the other. For other values, the second
// wins.
func merged(first, second any) any {
	switch own := first.(type) {
	case map[string]any:
		if other, isObject := second.(map[string]any); isObject {
			for key, value := range other {
				own[key] = merged(own[key], value)
			}
			return own
		}
	case []any:
		if other, isList := second.([]any); isList {
			return append(own, other...)
		}
	}
	return second
}

// addJSON returns the user's settings with the preset's.
func addJSON(users []byte, presets string) (string, error) {
	var first map[string]any
	var second any
	decoder := json.NewDecoder(bytes.NewReader(users))
	decoder.UseNumber()
	if err := cmp.Or(decoder.Decode(&first), json.Unmarshal([]byte(presets), &second)); err != nil {
		return "", err
	}
	if first == nil {
		return presets, nil
	}
	data, err := json.Marshal(merged(first, second))
	return string(data), err
}

// takeFlag removes every use of a flag from the arguments after an index, and returns the last use's value.
func takeFlag(argv []string, after int, flag string) (rest []string, value string) {
	for i := after + 1; i < len(argv) && argv[i] != "--"; i++ {
		if given, isJoined := strings.CutPrefix(argv[i], flag+"="); isJoined {
			argv, value = slices.Delete(argv, i, i+1), given
			i--
		} else if argv[i] == flag && i+1 < len(argv) {
			value = argv[i+1]
			argv = slices.Delete(argv, i, i+2)
			i--
		}
	}
	return argv, value
}

func fitClaude(p *Preset, s Start) error {
	conversations := claudeDir + "/projects/" + claudeName(s.Dir)
	p.Conversations = append(slices.Clip(p.Conversations), conversations)
	p.Memory = slices.Compact([]string{
		conversations + "/memory", claudeDir + "/projects/" + claudeName(cmp.Or(s.Top, s.Dir)) + "/memory",
	})
	sources := [][]byte{p.User.read(claudeDir + "/settings.json")}
	if at := slices.Index(p.Command, claudeSettingsPath); at >= 0 { // Claude Code takes only the last --settings
		var given string
		if p.Command, given = takeFlag(p.Command, at, "--settings"); given != "" {
			data, err := inlineOrFile(given, s.Dir)
			if err == nil {
				p.Command[at], err = addJSON(data, claudeSettings())
			}
			if err != nil {
				return fmt.Errorf("--settings: %w", err)
			}
			sources = append(sources, data)
		}
	}
	for _, source := range sources {
		var settings struct{ Env map[string]string }
		_ = json.Unmarshal(source, &settings) // a value that is no string names no host
		p.set(settings.Env)
	}
	if p.User.Getenv("CLAUDE_CODE_USE_VERTEX") != "" {
		p.allowVertex(p.User.Getenv("CLOUD_ML_REGION"))
		p.allow(p.User.Getenv("ANTHROPIC_VERTEX_BASE_URL"), "")
	}
	return nil
}

func inlineOrFile(given, dir string) ([]byte, error) {
	if strings.HasPrefix(strings.TrimSpace(given), "{") {
		return []byte(given), nil
	}
	if !filepath.IsAbs(given) {
		given = filepath.Join(dir, given)
	}
	data, err := os.ReadFile(given)
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// claudeName returns the name that Claude Code gives a directory's conversations.
func claudeName(dir string) string {
	const longest = 200
	var name []byte
	var hash int32
	for _, unit := range utf16.Encode([]rune(dir)) {
		hash = hash*31 + int32(unit)
		isPlain := unit >= '0' && unit <= '9' || unit|0x20 >= 'a' && unit|0x20 <= 'z'
		if !isPlain {
			unit = '-'
		}
		name = append(name, byte(unit))
	}
	if len(name) <= longest {
		return string(name)
	}
	return string(name[:longest]) + "-" + strconv.FormatInt(max(int64(hash), -int64(hash)), 36)
}

func fitCodex(p *Preset, _ Start) error {
	var settings struct {
		Notify    []string
		BaseURL   string `toml:"openai_base_url"`
		ChatGPT   string `toml:"chatgpt_base_url"`
		Provider  string `toml:"model_provider"`
		Providers map[string]struct {
			UsesLogin bool   `toml:"requires_openai_auth"`
			BaseURL   string `toml:"base_url"`
			Key       string `toml:"env_key"`
		} `toml:"model_providers"`
	}
	_ = toml.Unmarshal(p.User.read(codexDir+"/config.toml"), &settings) // Codex says what is wrong with it
	if chosen := settings.Providers[settings.Provider]; chosen.UsesLogin {
		settings.BaseURL = chosen.BaseURL
	}
	p.set(map[string]string{"OPENAI_BASE_URL": settings.BaseURL, "CHATGPT_BASE_URL": settings.ChatGPT})
	p.allow(settings.ChatGPT, "")
	const renewal = "CODEX_REFRESH_TOKEN_URL_OVERRIDE" // by its name, the profile would take it for a credential
	p.allow(p.User.Getenv(renewal), "")
	p.Env = append(slices.Clip(p.Env), renewal)
	for _, name := range slices.Sorted(maps.Keys(settings.Providers)) {
		p.allow(settings.Providers[name].BaseURL, settings.Providers[name].Key)
	}
	at := slices.Index(p.Command, codexNotify)
	for i := at + 1; at >= 0 && i < len(p.Command); i++ {
		isSetting := p.Command[i-1] == "-c" || p.Command[i-1] == "--config"
		isNotify := isSetting && strings.HasPrefix(p.Command[i], "notify=")
		if isNotify && toml.Unmarshal([]byte(p.Command[i]), &settings) == nil {
			at = i
		}
	}
	if at >= 0 { // Codex runs only one notify program, with the event as the last argument
		p.Command[at] = codexNotify
		if len(settings.Notify) > 0 {
			both := `for event; do :; done; ` + TurnProgram + ` ` + Ends + ` "$event"; exec "$@"`
			argv := append([]string{"/bin/sh", "-c", both, "sh"}, settings.Notify...)
			list, _ := json.Marshal(argv) // a JSON list of strings is valid TOML
			p.Command[at] = "notify=" + string(list)
		}
	}
	return nil
}

// fitGemini finds the directory that Gemini CLI has marked as a project's, or chooses one as Gemini CLI would.
func fitGemini(p *Preset, s Start) error {
	const marker = "/.project_root"
	p.allowVertex(p.User.Getenv("GOOGLE_CLOUD_LOCATION"))
	p.allow(p.User.Getenv("GOOGLE_VERTEX_BASE_URL"), "GOOGLE_API_KEY")
	for _, tmp := range p.User.Paths(geminiDir + "/tmp") {
		others, _ := os.ReadDir(tmp) // there is none before its first run
		at := slices.IndexFunc(others, func(other os.DirEntry) bool {
			owner, _ := os.ReadFile(tmp + "/" + other.Name() + marker)
			return strings.TrimSpace(string(owner)) == s.Dir
		})
		slug := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(filepath.Base(s.Dir)), "-")
		slug = cmp.Or(strings.Trim(slug, "-"), "project")
		name := slug
		for n := 1; slices.ContainsFunc(others, func(other os.DirEntry) bool { return other.Name() == name }); n++ {
			name = fmt.Sprint(slug, "-", n)
		}
		if at >= 0 {
			name = others[at].Name()
		}
		dir := geminiDir + "/tmp/" + name
		p.Conversations = append(slices.Clip(p.Conversations), dir+"/chats")
		p.Markers = []File{{tmp + "/" + name + marker, s.Dir}}
		p.Settings = append(slices.Clip(p.Settings), dir+marker, dir+"/memory")
		p.Private = slices.Concat(p.Private,
			in(dir, ".project_root checkpoint* logs* plans shell_history tasks tool-outputs tracker *-*-*-*-*"))
	}
	return nil
}

// fitOpenCode gives each project a database of its own. OpenCode's shared database also holds every project's
// permissions and commands, so a task that could write to it would escape the sandbox at the user's next run.
func fitOpenCode(p *Preset, s Start) error {
	database := fmt.Sprintf("%s/ws/%.8x.db", openCodeData, sha256.Sum256([]byte(cmp.Or(s.Top, s.Dir))))
	p.Databases = append(slices.Clip(p.Databases), database)
	for _, path := range p.User.Paths(database) {
		p.Env = append(slices.Clip(p.Env), "OPENCODE_DB="+path)
	}
	const variable = "OPENCODE_CONFIG_CONTENT"
	users := cmp.Or(strings.TrimSpace(p.User.Getenv(variable)), "{}")
	content, err := addJSON([]byte(users), `{"plugin":["file://`+openCodePlugin+`"]}`)
	if err != nil {
		return fmt.Errorf("$%s is not plain JSON: %w", variable, err)
	}
	p.Env = append(slices.Clip(p.Env), variable+"="+content)
	for _, source := range [][]byte{p.User.read(openCodeConfig + "/opencode.json"), []byte(users)} {
		var settings struct {
			Provider map[string]struct {
				Options struct{ BaseURL, APIKey string }
			}
		}
		_ = json.Unmarshal(source, &settings) // OpenCode says what is wrong with it
		for _, name := range slices.Sorted(maps.Keys(settings.Provider)) {
			options := settings.Provider[name].Options
			p.addProvider(name, options.BaseURL, strings.TrimSuffix(strings.TrimPrefix(options.APIKey, "{env:"), "}"))
		}
	}
	return nil
}

// addProvider allows a provider from an agent's settings, and brokers its key. If the URL is a gateway for a known
// provider, that provider's keys go to the gateway. key names a variable, or is the key itself, which then gets a
// variable of its own.
func (p *Preset) addProvider(name, url, key string) {
	name = regexp.MustCompile(`\W`).ReplaceAllString(strings.ToUpper(name), "_")
	if (name == "ANTHROPIC" || name == "OPENAI") && !strings.ContainsAny(url, "{$") {
		p.set(map[string]string{name + "_BASE_URL": url})
	}
	isLiteral := key != "" && !strings.ContainsAny(key[:1], "!{") && !variableName().MatchString(key)
	if !isLiteral {
		p.allow(url, key)
		return
	}
	variable := "WS_KEY_FOR_" + name
	p.allow(url, variable)
	for _, spec := range providerKeys {
		if host, isItsHost := strings.CutPrefix(spec, name+"_API_KEY@"); isItsHost && url == "" {
			p.Secret = append(slices.Clip(p.Secret), variable+"@"+host)
		}
	}
	p.set(map[string]string{variable: key})
}

var variableName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`) })

func fitPi(p *Preset, s Start) error {
	name := strings.NewReplacer("/", "-", `\`, "-", ":", "-", "$", "${$}").Replace(strings.TrimPrefix(s.Dir, "/"))
	p.Conversations = append(slices.Clip(p.Conversations), piDir+"/sessions/--"+name+"--")
	var models struct {
		Providers map[string]struct{ BaseURL, APIKey string }
	}
	_ = json.Unmarshal(p.User.read(piDir+"/models.json"), &models) // pi says what is wrong with it
	for _, name := range slices.Sorted(maps.Keys(models.Providers)) {
		provider := models.Providers[name]
		p.addProvider(name, provider.BaseURL, strings.Trim(provider.APIKey, "${}"))
	}
	return nil
}
