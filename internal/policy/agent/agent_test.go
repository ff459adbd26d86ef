package agent

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLoginsAreFoundWhereverVariablesPutThem(t *testing.T) {
	env := map[string]string{"CODEX_HOME": "/data/codex/", "XDG_DATA_HOME": "relative"}
	user := User{Home: "/home/u", Getenv: func(name string) string { return env[name] }}
	logins := user.Logins(map[string]Preset{"own": {Login: []string{"~/.own/token", "${UNSET}"}}})
	for _, want := range []string{
		"/data/codex/auth.json", "/home/u/.codex/auth.json",
		"/home/u/.local/share/opencode/auth.json", "/home/u/.own/token",
	} {
		if !slices.Contains(logins, want) {
			t.Errorf("%s is not among %q", want, logins)
		}
	}
}

func TestPrompt(t *testing.T) {
	for input, want := range map[string]string{
		`{"prompt": "fix\n it"}`: "fix it", `{"input-messages": ["old", "new"]}`: "new", `{}`: "", `not json`: "",
	} {
		if got := Prompt([]byte(input)); got != want {
			t.Errorf("%s: got %q", input, got)
		}
	}
}

// fitted returns a built-in preset for a user who has some files, variables and arguments.
func fitted(t *testing.T, name string, files, env map[string]string, args ...string) Preset {
	t.Helper()
	home := t.TempDir()
	for path, content := range files {
		path = home + "/" + path
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	preset := builtIn()[name]
	user := User{Home: home, Getenv: func(name string) string { return env[name] }}
	preset, err := preset.For(user, Start{Argv: append(preset.Command, args...), Dir: "/src/my_app"})
	if err != nil {
		t.Fatal(err)
	}
	return preset
}

func TestAPresetAddsToTheUsersSettings(t *testing.T) {
	want := func(got []string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if strings.Count(strings.Join(got, " "), part) != 1 {
				t.Errorf("%s is not once in %q", part, got)
			}
		}
	}
	gateway := map[string]string{".claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "https://gate.test"}}`}
	vertex := map[string]string{"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "us-east5"}
	p := fitted(t, "claude", gateway, vertex, "--settings", `{"hooks": {"Stop": ["mine"]}}`, "-p", "hi")
	want(p.Command, "--settings", `"Stop":["mine",{`, "-p hi")
	want([]string{p.User.Expand(p.AllowHost[0])}, "gate.test")
	want(p.AllowHost, "us-east5-aiplatform")
	want(p.Conversations, "/projects/-src-my-app")

	config := "notify = ['ring', 'twice']\n[model_providers.own]\nbase_url = 'https://own.test/v1'\nenv_key = 'OWN'"
	p = fitted(t, "codex", map[string]string{".codex/config.toml": "\uFEFF" + config}, nil)
	want(p.Command, "notify=", "done; "+TurnProgram, `"ring","twice"]`)
	want(p.Secret, "OWN@https://own.test/v1")
	p = fitted(t, "codex", nil, nil, "-c", `notify=["ring"]`)
	want(p.Command[len(builtIn()["codex"].Command):], TurnProgram, "ring")

	p = fitted(t, "opencode", nil, map[string]string{"OPENCODE_CONFIG_CONTENT": `{"plugin": ["mine"], "share": "off"}`})
	want(p.Env, `{"plugin":["mine","file://`, `"share":"off"`, "OPENCODE_DB=")

	models := `{"providers": {"my-own": {"baseUrl": "https://own.test", "apiKey": "made-up-key"}}}`
	p = fitted(t, "pi", map[string]string{".pi/agent/models.json": models}, nil)
	want(slices.Concat(p.Secret, p.Env), "WS_KEY_FOR_MY_OWN@https://own.test", "WS_KEY_FOR_MY_OWN=made-up-key")

	p = fitted(t, "gemini", map[string]string{".gemini/tmp/my-app/.project_root": "/other/my_app"}, nil)
	want(p.Conversations, "/tmp/my-app-1/chats")
	p = fitted(t, "gemini", map[string]string{".gemini/tmp/renamed/.project_root": "/src/my_app\n"}, nil)
	want(p.Conversations, "/tmp/renamed/chats")
}

func TestClaudesStateHasNothingOfOtherProjects(t *testing.T) {
	const state = `{"theme": "dark", "projects": {"/src": {"hasTrustDialogAccepted": true, "lastPrompt": "other"},
		"/src/app": {"allowedTools": ["mine"]}, "/src/app2": {"lastPrompt": "other"}}}`
	got := string(StateFor([]byte(state), "/src/app"))
	kept := regexp.MustCompile(`dark|mine|: true`).FindAllString(got, -1)
	if strings.Contains(got, "other") || strings.Contains(got, "app2") || len(kept) != 3 {
		t.Errorf("got %s", got)
	}
}
