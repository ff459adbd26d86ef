package agent

import (
	"slices"
	"testing"
)

func TestALoginMayNotComeToRunAProgram(t *testing.T) {
	const old = `{"a": {"key": "!pass show a"}, "b": {"key": "plain"}}`
	for login, accepted := range map[string]bool{
		`{"a": {"key": "!pass show a"}, "b": {"key": "renewed"}}`: true,
		`{"b": {"key": "!touch planted"}}`:                        false,
		`{"b": {"key": "\u0021touch planted"}}`:                   false,
		`{"n": 1e999, "b": {"key": "!touch planted"}}`:            false,
		`{"b": {"key": "!pass show a"}}`:                          false,
		`{"b": {"key": "ren`:                                      false,
		``:                                                        false,
	} {
		if err := CheckLogin("auth.json", []byte(old), []byte(login), []string{"!"}); (err == nil) != accepted {
			t.Errorf("%s: %v", login, err)
		}
	}
}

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
