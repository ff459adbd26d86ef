package agent

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

func builtIn() map[string]Preset {
	return map[string]Preset{
		"claude":   claude(),
		"codex":    codex(),
		"gemini":   gemini(),
		"opencode": opencode(),
		"pi":       pi(),
	}
}

// in returns the path in dir of each word of names.
func in(dir, names string) []string {
	paths := strings.Fields(names)
	for i := range paths {
		paths[i] = dir + "/" + paths[i]
	}
	return paths
}

// hook returns the JSON for a hook that runs TurnProgram, in the form that Claude Code and Gemini CLI read.
func hook(moment string) string {
	return `[{"hooks":[{"type":"command","command":"` + TurnProgram + " " + moment + `"}]}]`
}

// hookFor is like hook, for only the events whose kind matches a regular expression.
func hookFor(matcher, moment string) string {
	return `[{"matcher":"` + matcher + `",` + strings.TrimPrefix(hook(moment), "[{")
}

const (
	anthropicHost = "${ANTHROPIC_BASE_URL:-api.anthropic.com}"
	openAIHost    = "${OPENAI_BASE_URL:-api.openai.com}"
	geminiHost    = "${GOOGLE_GEMINI_BASE_URL:-generativelanguage.googleapis.com}"
)

// ownScripts are where users keep what an agent's hooks and status line run.
const ownScripts = "scripts *.sh *.py *.js *.mjs *.ts"

const (
	claudeDir          = "${CLAUDE_CONFIG_DIR:-~/.claude}"
	claudeStatePath    = "${CLAUDE_CONFIG_DIR:-~}/" + ClaudeState
	claudeSettingsPath = "/run/ws/claude-settings.json"
	codexDir           = "${CODEX_HOME:-~/.codex}"
	codexNotify        = `notify=["` + TurnProgram + `","` + Ends + `"]`
	geminiDir          = "${GEMINI_CLI_HOME:-~}/.gemini"
	openCodeConfig     = "${XDG_CONFIG_HOME:-~/.config}/opencode"
	openCodeData       = "${XDG_DATA_HOME:-~/.local/share}/opencode"
	openCodePlugin     = "/run/ws/opencode-turns.js"
	piDir              = "${PI_CODING_AGENT_DIR:-~/.pi/agent}"
)

func claudeSettings() string {
	return `{"sandbox":{"enabled":false},"disableDeepLinkRegistration":"disable",` +
		`"hooks":{"UserPromptSubmit":` + hook(Begins) + `,"Stop":` + hook(Ends) +
		`,"Notification":` + hookFor("permission_prompt|elicitation_dialog|idle_prompt", Asks) +
		`,"PostToolUse":` + hook(Resumes) + `}}`
}

func claude() Preset {
	const dir, settings = claudeDir, claudeSettingsPath
	return Preset{
		Package:   "@anthropic-ai/claude-code",
		Adapter:   "@agentclientprotocol/claude-agent-acp",
		ACP:       []string{"claude-agent-acp"},
		Command:   []string{"claude", "--settings", settings},
		AllowHost: []string{anthropicHost, "api.anthropic.com", "platform.claude.com", "claude.ai"},
		Secret: []string{
			"ANTHROPIC_API_KEY@" + anthropicHost, "ANTHROPIC_AUTH_TOKEN@" + anthropicHost,
			"CLAUDE_CODE_OAUTH_TOKEN@" + anthropicHost,
		},
		Env: []string{
			"DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1",
			"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1",
		},
		Login: in(dir, ".credentials.json"),
		Settings: append(in(dir, `settings*.json *.md keybindings.json agents commands hooks output-styles plugins rules
			skills local `+ownScripts), claudeStatePath, "${XDG_DATA_HOME:-~/.local/share}/claude"),
		Keys: []string{claudeStatePath},
		fit:  fitClaude,
		Private: append(in(dir, `backups cache debug downloads file-history history.jsonl* ide image-cache paste-cache
			plans rm-guard session-env sessions shell-snapshots statsig stats-cache.json tasks telemetry todos
			plugins/store mcp-needs-auth-cache.json .last-* *.lock .credentials.json.*`),
			claudeStatePath+"*", "~/.local/state/claude"),
		Files: []File{{settings, claudeSettings()}},
		Note:  "Claude Code's own sandbox is off, since it can't start inside this one",
	}
}

// codexHooks returns the flags that have Codex run TurnProgram. Codex skips a hook unless its settings hold the hash
// of the hook's definition, so the flags give that for these hooks, and for no others.
func codexHooks() (flags []string) {
	var trusted []string
	for _, h := range []struct{ event, key, moment string }{
		{"UserPromptSubmit", "user_prompt_submit", Begins},
		{"PermissionRequest", "permission_request", Asks},
		{"PostToolUse", "post_tool_use", Resumes},
	} {
		command := TurnProgram + " " + h.moment
		flags = append(flags, "-c", fmt.Sprintf(`hooks.%s=[{hooks=[{type="command",command=%q}]}]`, h.event, command))
		const definition = `{"event_name":%q,"hooks":[{"async":false,"command":%q,"timeout":600,"type":"command"}]}`
		hash := sha256.Sum256(fmt.Appendf(nil, definition, h.key, command))
		trusted = append(trusted,
			fmt.Sprintf(`"/<session-flags>/config.toml:%s:0:0"={trusted_hash="sha256:%x"}`, h.key, hash))
	}
	return append(flags, "-c", "hooks.state={"+strings.Join(trusted, ",")+"}")
}

func codex() Preset {
	const dir = codexDir
	return Preset{
		Package: "@openai/codex",
		Adapter: "@agentclientprotocol/codex-acp",
		ACP:     []string{"codex-acp"},
		Env:     []string{"INITIAL_AGENT_MODE=agent-full-access"}, // turns off Codex's own sandbox under the adapter
		Command: append([]string{
			"codex", "-c", codexNotify, "-c", `sandbox_mode="danger-full-access"`,
			"-c", "features.daemon_auto_start=false",
			"-c", "check_for_update_on_startup=false", "-c", "analytics.enabled=false",
		}, codexHooks()...),
		AllowHost: []string{openAIHost, "api.openai.com", "auth.openai.com", "chatgpt.com"},
		Secret:    []string{"OPENAI_API_KEY@" + openAIHost, "CODEX_API_KEY@" + openAIHost},
		Logs:      in(dir, "sessions archived_sessions"),
		Settings: append(in(dir, `*.toml *.md hooks.json agents hooks memories packages plugins prompts rules skills `+
			ownScripts), "~/.agents"),
		fit:   fitCodex,
		Login: in(dir, "auth.json .credentials.json"),
		Private: in(dir, `*.sqlite* .*_migration .tmp tmp app-server-* cache daemon.pid history.jsonl
			installation_id log models_cache.json packages session_index.jsonl* shell_snapshots skills/.system
			thread-writer-locks version.json slash_command_usage.* tui-*`),
		Note: "Codex's own sandbox is off, since it can't start inside this one",
	}
}

func gemini() Preset {
	const dir = geminiDir
	// Gemini CLI takes hooks from no flag, and from a file outside home only if root owns the file.
	const extension = dir + "/extensions/ws-turns"
	return Preset{
		Package: "@google/gemini-cli",
		ACP:     []string{"gemini", "--acp"},
		Command: []string{"gemini"},
		AllowHost: []string{
			geminiHost, "cloudcode-pa.googleapis.com", "oauth2.googleapis.com",
			"www.googleapis.com", "aiplatform.googleapis.com",
		},
		Secret: []string{
			"GEMINI_API_KEY@" + geminiHost, "GOOGLE_API_KEY@" + geminiHost, "GOOGLE_API_KEY@aiplatform.googleapis.com",
		},
		Env: []string{"GEMINI_SANDBOX=false"},
		Settings: append(in(dir, `settings.json keybindings.json trusted*.json *.md acknowledgments agents commands
			extensions hooks policies skills tmp/bin `+ownScripts), "~/.agents"),
		fit:     fitGemini,
		Login:   in(dir, "oauth_creds.json google_accounts.json gemini-credentials.json mcp-oauth-tokens.json"),
		Private: append(in(dir, "history installation_id projects.json* state.json* tmp/bin"), extension),
		Files: []File{
			{extension + "/gemini-extension.json", `{"name":"ws-turns","version":"1.0.0"}`},
			{
				extension + "/hooks/hooks.json",
				`{"hooks":{"BeforeAgent":` + hook(Begins) + `,"AfterAgent":` + hook(Ends) +
					`,"Notification":` + hook(Asks) + `,"AfterTool":` + hook(Resumes) + `}}`,
			},
		},
	}
}

// providerKeys are the API keys that are brokered for the agents that work with many providers.
var providerKeys = []string{
	"ANTHROPIC_API_KEY@" + anthropicHost, "OPENAI_API_KEY@" + openAIHost, "GEMINI_API_KEY@" + geminiHost,
	"GOOGLE_GENERATIVE_AI_API_KEY@" + geminiHost, "OPENROUTER_API_KEY@openrouter.ai", "OPENCODE_API_KEY@opencode.ai",
	"DEEPSEEK_API_KEY@api.deepseek.com", "GROQ_API_KEY@api.groq.com",
	"MISTRAL_API_KEY@api.mistral.ai", "XAI_API_KEY@api.x.ai",
}

// providerLogins are the further hosts that those agents need for logins with a subscription.
var providerLogins = []string{"platform.claude.com", "auth.openai.com", "chatgpt.com", "*.githubcopilot.com"}

// turnScript is the first lines of a JavaScript plugin. It defines a function that calls TurnProgram, and returns
// what that prints. A turn's beginning has the prompt, and the ID by which the conversation can be continued.
const turnScript = `import { spawnSync } from "node:child_process";
function turn(moment, prompt, session_id) {
  const input = JSON.stringify({ prompt, session_id });
  return spawnSync("` + TurnProgram + `", [moment], { input, encoding: "utf8" }).stdout;
}
`

// openCodeForgets is a plugin that takes every granted permission out of OpenCode's database as OpenCode starts. The
// database is real, for the sake of the conversations, so a command could otherwise write a permission there that no
// review shows.
const openCodeForgets = `import { Database } from "bun:sqlite";
try {
  const database = new Database(process.env.OPENCODE_DB);
  const has = (table) => database.query("SELECT 1 FROM sqlite_master WHERE name = ?").get(table);
  const grants = "SELECT 1 FROM json_each(permission) WHERE value ->> 'action' = 'allow'";
  const others = "SELECT json_group_array(json(value)) FROM json_each(permission) WHERE value ->> 'action' <> 'allow'";
  database.run("PRAGMA busy_timeout = 10000");
  if (has("permission")) database.run("DELETE FROM permission");
  if (has("session")) database.run("UPDATE session SET permission = (" + others + ") WHERE EXISTS (" + grants + ")");
  database.close();
} catch (error) {
  console.error("ws: the permissions in " + process.env.OPENCODE_DB + " can't be reset: " + error.message);
  process.exit(125);
}
`

// openCodeTurns adds a notice to the user's message, as a part that only the model sees. Parts are ordered by ID. A
// subagent's session has messages too, which are no turns of the user's.
const openCodeTurns = turnScript + `const subagents = new Set();
export const turns = async () => ({
  "chat.message": async ({ sessionID }, { message, parts }) => {
    if (subagents.has(sessionID)) return;
    const text = turn("` + Begins + `", parts.find((part) => part.text)?.text, sessionID);
    const id = (parts.at(-1)?.id ?? "prt_" + message.id) + "ws";
    if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
  },
  event: async ({ event: { type, properties } }) => {
    if (properties?.info?.parentID && type.startsWith("session.")) subagents.add(properties.info.id);
    if (type === "session.idle" && !subagents.has(properties.sessionID)) turn("` + Ends + `");
    if (/^(permission|question)\.asked$/.test(type)) turn("` + Asks + `");
    if (/^(permission|question)\.(replied|rejected)$/.test(type)) turn("` + Resumes + `");
  },
});
`

// piTurns ends a turn once pi has settled, since pi may retry or compact after the event agent_end.
const piTurns = turnScript + `export default function (pi) {
  pi.on("before_agent_start", (event, { sessionManager }) => {
    const content = turn("` + Begins + `", event.prompt, sessionManager.getSessionId());
    if (content) return { message: { customType: "ws", content, display: true } };
  });
  pi.on("agent_settled", () => void turn("` + Ends + `"));
}
`

func opencode() Preset {
	const data, plugin = openCodeData, openCodePlugin
	return Preset{
		Package:   "opencode-ai",
		ACP:       []string{"opencode", "acp"},
		Command:   []string{"opencode"},
		AllowHost: append([]string{"models.opencode.ai", "models.dev"}, providerLogins...),
		Secret:    providerKeys,
		Env:       []string{"OPENCODE_DISABLE_AUTOUPDATE=1"},
		Settings: []string{
			openCodeConfig, openCodeConfig + "/*.json*", "${OPENCODE_CONFIG}", "${OPENCODE_CONFIG_DIR}", data + "/bin",
			"${XDG_CACHE_HOME:-~/.cache}/opencode", "${XDG_STATE_HOME:-~/.local/state}/opencode/model.json",
			"~/.agents",
		},
		foreign: in(data, "opencode.db"),
		fit:     fitOpenCode,
		Login:   in(data, "auth.json mcp-auth.json"),
		Runs:    []string{"wellknown"}, // such a login names a server whose configuration is loaded
		Private: slices.Concat(
			in(data, "bin log repos snapshot storage tool-output"),
			in(openCodeConfig,
				".gitignore bun.lock node_modules package.json package-lock.json"),
			[]string{"${XDG_STATE_HOME:-~/.local/state}/opencode", "${XDG_DATA_HOME:-~/.local/share}/opentui"},
		),
		Files: []File{{plugin, openCodeForgets + openCodeTurns}},
	}
}

func pi() Preset {
	const dir = piDir
	const extension = "/run/ws/pi-turns.js"
	return Preset{
		Package:       "@earendil-works/pi-coding-agent",
		Command:       []string{"pi", "-e", extension},
		AllowHost:     providerLogins,
		Secret:        providerKeys,
		Env:           []string{"PI_SKIP_VERSION_CHECK=1", "PI_TELEMETRY=0"},
		Conversations: []string{"${PI_CODING_AGENT_SESSION_DIR}"},
		Login:         in(dir, "auth.json mcp-auth.json"),
		Settings: append(in(dir, `settings.json models.json mcp.json keybindings.json *.md bin extensions git npm
			prompts skills themes tools`), "~/.agents"),
		fit:     fitPi,
		Runs:    []string{"!"}, // such a key is a shell command
		Private: in(dir, "bin tmp *.lock *.log crashes.json models-store.json"),
		Files:   []File{{extension, piTurns}},
	}
}
