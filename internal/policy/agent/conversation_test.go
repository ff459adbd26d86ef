package agent

import (
	"strings"
	"testing"
)

func TestFindLatest(t *testing.T) {
	for line, want := range map[string]string{
		"claude -c":                        "--resume ID",
		"claude --model m --continue -p x": "--model m --resume ID -p x",
		"claude -pc x":                     "--resume ID -p x",
		"claude mcp add a -- sh -c x":      "",
		"claude --resume other":            "",
		"codex resume --last":              "resume ID",
		"codex exec resume x --last --all": "exec resume ID x --all",
		"codex fork --last":                "fork ID",
		"codex -c a=b resume":              "",
		"gemini -r":                        "--resume ID",
		"gemini --resume -p x":             "--resume ID -p x",
		"gemini --resume latest -p x":      "--resume ID -p x",
		"gemini --resume=latest":           "--resume ID",
		"gemini --resume 3":                "",
		"opencode run -c --fork x":         "run --session ID --fork x",
		"pi --continue":                    "--session ID",
		"mine -c":                          "",
	} {
		words := strings.Fields(line)
		got := ""
		if latest, isAsked := FindLatest(words[0], words[1:]); isAsked {
			got = strings.Join(latest.As("ID"), " ")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
