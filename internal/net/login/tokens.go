// Package login reads and rewrites logins, the JSON files in which coding agents keep their keys and tokens, so that a
// task can use the tokens through package broker without getting them.
//
//	real file ── Concealed ──▶ the task's copy, with placeholders
//	real file ◀── Revealed ─── the task's copy, once the agent has changed it
//	real file ◀── Renewed ──── the broker, when the agent has renewed its tokens
//
// A token is identified by its place in the file's JSON, and the place decides which hosts may get the token. So a
// placeholder is turned back into its token only in the same place, and a task can't move a token to another provider's
// entry.
//
// For example, Claude Code keeps a token at claudeAiOauth.accessToken. The task's copy has a placeholder there, and
// [Credentials] binds the token to Anthropic's hosts. If the agent rewrites the file with another field changed,
// [Revealed] puts the token back before the file replaces the real one.
package login

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/net/broker"
)

// roles maps each key that agents store a secret under to the secret's name in the reply to a renewal. An API key is
// never renewed, and maps to "".
var roles = map[string]string{
	"access_token": "access_token", "accessToken": "access_token", "access": "access_token",
	"refresh_token": refreshRole, "refreshToken": refreshRole, "refresh": refreshRole,
	"id_token": "id_token",
	"key":      "", "apiKey": "", "OPENAI_API_KEY": "", "primaryApiKey": "",
}

const refreshRole = "refresh_token"

// provider says which hosts may get one service's tokens. In a host, ${NAME:-DEFAULT} is a variable of the user's.
type provider struct {
	entries string // the top-level keys under which logins keep its tokens
	hosts   string
	renewal string // the host that takes its refresh tokens
}

var providers = []provider{
	{
		"anthropic claudeAiOauth primaryApiKey",
		"${ANTHROPIC_BASE_URL} api.anthropic.com claude.ai platform.claude.com", "platform.claude.com",
	},
	{
		"openai openai-codex tokens OPENAI_API_KEY",
		"${OPENAI_BASE_URL} ${CHATGPT_BASE_URL} api.openai.com chatgpt.com",
		"${CODEX_REFRESH_TOKEN_URL_OVERRIDE:-auth.openai.com}",
	},
	{
		"google access_token refresh_token id_token", // Gemini CLI's file has only one login
		"${GOOGLE_GEMINI_BASE_URL} generativelanguage.googleapis.com cloudcode-pa.googleapis.com " +
			"www.googleapis.com oauth2.googleapis.com",
		"oauth2.googleapis.com",
	},
	{"openrouter", "openrouter.ai", ""},
	{"opencode", "opencode.ai", ""},
	{"deepseek", "api.deepseek.com", ""},
	{"groq", "api.groq.com", ""},
	{"mistral", "api.mistral.ai", ""},
	{"xai", "api.x.ai", ""},
}

// token is a secret in a login.
type token struct {
	broker.Credential                // without a host
	holder            map[string]any // the JSON object that has the token under key
	key               string
	entry             string // the top-level key above the token
}

// hosts returns the hosts that may get the token, or "" if the token can't be brokered.
func (t token) hosts() string {
	for _, p := range providers {
		switch {
		case !slices.Contains(strings.Fields(p.entries), t.entry):
		case t.Renews:
			return p.renewal
		case p.renewal != "" || roles[t.key] == "": // a renewal that ws doesn't see would bring a real token in
			return p.hosts
		}
	}
	return ""
}

// document is a login's JSON. It is nil if the login is no JSON object.
type document map[string]any

func parse(data []byte) (d document) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.UseNumber()
	if decoder.Decode(&d) != nil {
		return nil
	}
	return d
}

func (d document) bytes() []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(d) // it was JSON
	return out.Bytes()
}

// tokens returns every secret in the login. The secrets' names start with the last part of path.
func (d document) tokens(path string) (all []token) {
	var search func(object map[string]any, entry, name string)
	search = func(object map[string]any, entry, name string) {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			top := cmp.Or(entry, key)
			role, isSecret := roles[key]
			switch value := object[key].(type) {
			case map[string]any:
				search(value, top, name+key+".")
			case string:
				if isSecret && !isReference(value) {
					c := broker.Credential{Value: value, Renews: role == refreshRole}
					c.Name = name + key
					all = append(all, token{c, object, key, top})
				}
			}
		}
	}
	search(d, "", filepath.Base(path)+":")
	return all
}

// isReference reports whether a value is empty, or is a command or the name of a variable, which pi takes in place of a
// key.
func isReference(value string) bool {
	return regexp.MustCompile(`^(!|\$|[A-Z_]+$|$)`).MatchString(value)
}

// brokered returns the tokens that some host is known for.
func (d document) brokered(path string) []token {
	return slices.DeleteFunc(d.tokens(path), func(t token) bool { return t.hosts() == "" })
}

// Credentials returns the tokens of a login, each once for every host that may get it. expand fills in the user's
// variables in the names of hosts.
func Credentials(path string, data []byte, expand func(string) string) (credentials []broker.Credential) {
	for _, t := range parse(data).brokered(path) {
		for host := range strings.FieldsSeq(expand(t.hosts())) {
			if binding, err := broker.Bind(t.Name, host); err == nil { // the agent can't reach such a host either
				credentials = append(credentials, broker.Credential{Binding: binding, Value: t.Value, Renews: t.Renews})
			}
		}
	}
	return credentials
}

// Concealed returns a login with a placeholder in place of each token that can be brokered.
func Concealed(path string, data []byte) []byte {
	d := parse(data)
	tokens := d.brokered(path)
	if len(tokens) == 0 {
		return data
	}
	for _, t := range tokens {
		t.holder[t.key] = t.Placeholder()
	}
	return d.bytes()
}

// Revealed returns the task's version of a login with the real version's tokens in place of the placeholders. It
// returns real itself if the two versions then mean the same. It fails if the task has signed the user out, or in to
// another account.
func Revealed(path string, tasks, real []byte) ([]byte, error) {
	d, current := parse(tasks), parse(real)
	known := current.brokered(path)
	if len(known) == 0 && !slices.ContainsFunc(d.tokens(path), isPlaceholder) {
		if d != nil && current != nil && bytes.Equal(d.bytes(), current.bytes()) {
			return real, nil
		}
		return tasks, nil
	}
	kept := 0
	for _, t := range d.tokens(path) {
		at := slices.IndexFunc(known, func(k token) bool { return k.Name == t.Name && k.entry == t.entry })
		_, hadEntry := current[t.entry]
		switch {
		case isPlaceholder(t) && at >= 0:
			t.holder[t.key] = known[at].Value
			kept++
		case isPlaceholder(t) || hadEntry && t.hosts() != "":
			return nil, errOtherTokens
		}
	}
	if kept < len(known) {
		return nil, errOtherTokens
	}
	if bytes.Equal(d.bytes(), current.bytes()) {
		return real, nil
	}
	return d.bytes(), nil
}

var errOtherTokens = errors.New("it drops, moves or replaces a token; sign in and out outside")

func isPlaceholder(t token) bool { return broker.IsPlaceholder(t.Value) }

// Renewed returns a login with the fresh tokens that its refresh token named spent was exchanged for, and the
// placeholders of the fresh tokens. It returns nil if the login has no such refresh token.
func Renewed(path string, data []byte, spent string, fresh broker.Renewal) (_ []byte, placeholders broker.Renewal) {
	d := parse(data)
	tokens := d.brokered(path)
	at := slices.IndexFunc(tokens, func(t token) bool { return t.Name == spent })
	if at < 0 {
		return nil, nil
	}
	placeholders = broker.Renewal{}
	for role, value := range fresh { // a token with no place in the login gets a placeholder that is never revealed
		placeholders[role] = broker.Credential{Value: value}.Placeholder()
	}
	for _, t := range tokens {
		isBeside := strings.TrimSuffix(t.Name, t.key) == strings.TrimSuffix(spent, tokens[at].key)
		if value := fresh[roles[t.key]]; isBeside && value != "" {
			t.holder[t.key], t.Value = value, value
			placeholders[roles[t.key]] = t.Placeholder()
		}
	}
	return d.bytes(), placeholders
}
