package login

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ws/ws/internal/net/broker"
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
		if err := Check("auth.json", []byte(old), []byte(login), []string{"!"}); (err == nil) != accepted {
			t.Errorf("%s: %v", login, err)
		}
	}
}

const stored = `{
  "anthropic": {"type": "oauth", "access": "made-up-access", "refresh": "made-up-refresh", "expires": 1},
  "groq": {"key": "made-up-key"},
  "mistral": {"key": "MISTRAL_KEY"},
  "other": {"key": "unknown-providers"}
}`

func TestEachTokenGoesOnlyToItsOwnHosts(t *testing.T) {
	var got []string
	noVariables := func(hosts string) string { return regexp.MustCompile(`\$\{\w+\}`).ReplaceAllString(hosts, "") }
	for _, c := range Credentials("/auth.json", []byte(stored), noVariables) {
		got = append(got, fmt.Sprint(c.Value, " ", c.Host, " ", c.Renews))
	}
	want := []string{
		"made-up-access api.anthropic.com false", "made-up-access claude.ai false",
		"made-up-access platform.claude.com false", "made-up-refresh platform.claude.com true",
		"made-up-key api.groq.com false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if exposed := Unbrokered("/auth.json", []byte(stored)); !slices.Equal(exposed, []string{"other"}) {
		t.Errorf("%q are exposed", exposed)
	}
}

func TestATasksLoginComesBackWithTheLatestTokens(t *testing.T) {
	concealed := Concealed("/auth.json", []byte(stored))
	if bytes.Contains(concealed, []byte("made-up")) {
		t.Fatalf("the task gets %s", concealed)
	}
	if same, err := Revealed("/auth.json", concealed, []byte(stored)); string(same) != stored {
		t.Errorf("unchanged, it comes back as %s, %v", same, err)
	}
	fresh := broker.Renewal{"access_token": "second-access", "refresh_token": "second-refresh", "id_token": "unkept"}
	renewed, placeholders := Renewed("/auth.json", []byte(stored), "auth.json:anthropic.refresh", fresh)
	for name := range fresh {
		if !broker.IsPlaceholder(placeholders[name]) {
			t.Errorf("the task gets %q for %s", placeholders[name], name)
		}
	}
	real, err := Revealed("/auth.json", bytes.Replace(concealed, []byte(`: 1,`), []byte(`: 2,`), 1), renewed)
	for _, want := range []string{"second-access", "second-refresh", "made-up-key", `"expires": 2`} {
		if !bytes.Contains(real, []byte(want)) {
			t.Errorf("%s is not in %s, %v", want, real, err)
		}
	}
}

func TestATaskCannotMoveDropOrReplaceAToken(t *testing.T) {
	concealed := string(Concealed("/auth.json", []byte(stored)))
	for _, tasks := range []string{
		strings.Replace(concealed, `"groq"`, `"mine"`, 1), // where it could read the token
		strings.Replace(concealed, `"key": "ws-placeholder-`, `"key": "own-account-`, 1),
		"{}", "[]",
	} {
		if real, err := Revealed("/auth.json", []byte(tasks), []byte(stored)); err == nil {
			t.Errorf("the real login becomes %s", real)
		}
	}
}

func TestWhatCannotBeBrokeredIsWithheldAndKept(t *testing.T) {
	for _, real := range []string{
		stored, `{"server": {"client": {"clientSecret": "unknown-providers"}}}`,
		`[{"accessToken": "unknown-providers"}]`, "encrypted:unknown-providers",
	} {
		shown := Withheld("/auth.json", []byte(real))
		back, err := Restored("/auth.json", shown, []byte(real))
		if bytes.Contains(shown, []byte("unknown-providers")) || string(back) != real {
			t.Errorf("the task gets %s, which comes back as %s, %v", shown, back, err)
		}
	}
	back, err := Restored("/auth.json", []byte(`{"new": 1, "other": {"key": ""}}`), []byte(stored))
	if !bytes.Contains(back, []byte("unknown-providers")) || !bytes.Contains(back, []byte("new")) {
		t.Errorf("a changed login comes back as %s, %v", back, err)
	}
	if back, err := Restored("/auth.json", []byte(`{"other": {"key": "own-account"}}`), []byte(stored)); err == nil {
		t.Errorf("the real login becomes %s", back)
	}
}
