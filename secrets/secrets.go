// Package secrets recognises credentials by their published formats. It does
// not guess from entropy or variable names, which is what makes scanners cry wolf.
package secrets

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Allow, anywhere on a line, says that its credential is meant to be there.
const Allow = "ws:allow-secret"

// Match is a credential in some text.
type Match struct {
	Kind       string
	Start, End int
}

type format struct {
	kind    string
	hints   []string // one of these is in every match, and is cheap to look for
	pattern func() *regexp.Regexp
}

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

const privateKey = "private key"

// The first group of each pattern is the secret part.
var formats = sync.OnceValue(func() []format {
	token := func(kind, pattern string, hints ...string) format {
		return format{kind, hints, lazy(`\b(` + pattern + `)`)}
	}
	return []format{
		token("GitHub token", `gh[pousr]_[A-Za-z0-9]{36,255}|github_pat_\w{60,255}`,
			"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
		token("GitLab token", `gl(?:pat|rt|dt)-[\w-]{20,}`, "glpat-", "glrt-", "gldt-"),
		token("AWS access key", `(?:AKIA|ASIA)[A-Z2-7]{16}\b`, "AKIA", "ASIA"),
		{"AWS secret key", []string{"secret_access_key", "SECRET_ACCESS_KEY"},
			lazy(`(?i)secret_access_key["']?\s*[=:]\s*["']?([A-Za-z0-9/+]{40})\b`)},
		token("Google API key", `AIza[\w-]{35}`, "AIza"),
		token("Slack token", `xox[abprs]-[0-9]{6,}-[\w-]{10,}`, "xox"),
		{"Slack webhook", []string{"hooks.slack.com"}, lazy(`hooks\.slack\.com/services/(T\w+/B\w+/\w{20,})`)},
		token("Stripe key", `[sr]k_live_[A-Za-z0-9]{20,}`, "k_live_"),
		token("npm token", `npm_[A-Za-z0-9]{36}\b`, "npm_"),
		token("PyPI token", `pypi-AgE[\w-]{50,}`, "pypi-AgE"),
		token("Anthropic key", `sk-ant-[\w-]{40,}`, "sk-ant-"),
		token("OpenAI key", `sk-(?:proj|svcacct|admin)-[\w-]{40,}|sk-\w{20}T3BlbkFJ\w{20}`,
			"sk-proj-", "sk-svcacct-", "sk-admin-", "T3BlbkFJ"),
		token("Hugging Face token", `hf_[A-Za-z]{34}\b`, "hf_"),
		token("SendGrid key", `SG\.[\w-]{22}\.[\w-]{43}`, "SG."),
		token("DigitalOcean token", `do[opr]_v1_[a-f0-9]{64}`, "_v1_"),
		token("age key", `AGE-SECRET-KEY-1[0-9A-Z]{58}`, "AGE-SECRET-KEY-1"),
		{"Azure storage key", []string{"AccountKey="}, lazy(`AccountKey=([A-Za-z0-9+/]{86}==)`)},
		// A header alone is only talk about keys. A body must follow, on the next
		// lines or, in a string literal, after \n.
		{privateKey, []string{"PRIVATE KEY"},
			lazy(`-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----` +
				`(?:\s|\\[rn]|[\w-]+: .*)*` +
				`([A-Za-z0-9+/]{40,}(?:(?:\s|\\[rn])*[A-Za-z0-9+/=]+)*)`)},
	}
})

// Find returns the credentials in text, in order.
func Find(text string) (matches []Match) {
	for _, f := range formats() {
		if !slices.ContainsFunc(f.hints, func(hint string) bool { return strings.Contains(text, hint) }) {
			continue
		}
		for _, at := range f.pattern().FindAllStringSubmatchIndex(text, -1) {
			start, end := at[2], at[3] // of the first group
			if f.kind == privateKey || !placeholder(text[start:end]) {
				matches = append(matches, Match{f.kind, start, end})
			}
		}
	}
	slices.SortFunc(matches, func(a, b Match) int { return a.Start - b.Start })
	return matches
}

func placeholder(token string) bool {
	tail := token[len(token)-12:]
	return strings.Contains(token, "EXAMPLE") || strings.Count(tail, tail[:1]) == len(tail)
}

// MaskPrefix starts each mask.
const MaskPrefix = "[masked "

// Mask returns what is shown in the credential's place.
func (m Match) Mask() string { return MaskPrefix + m.Kind + "]" }

// Mask replaces each credential in text with its kind.
func Mask(text string) string {
	var out strings.Builder
	done := 0
	for _, m := range Find(text) {
		if m.Start >= done {
			out.WriteString(text[done:m.Start] + m.Mask())
		}
		done = max(done, m.End)
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// SensitiveVariable reports whether an environment variable probably holds a credential.
func SensitiveVariable(name, value string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r == '_' || r == '-' || r == ':' })
	// These mean a credential only as part of a longer name: PWD alone is a directory.
	parts := []string{"KEY", "KEYS", "PASS", "PAT", "AUTH", "DSN", "COOKIE", "WEBHOOK", "PWD"}
	endings := []string{
		"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY",
	}
	for _, word := range words {
		if slices.Contains(parts, word) && len(words) > 1 {
			return true
		}
		for _, ending := range endings {
			if strings.HasSuffix(word, ending) {
				return true
			}
		}
	}
	return urlWithPassword().MatchString(value) || len(Find(value)) > 0
}

var urlWithPassword = lazy(`://[^/@\s]*:[^/@\s]+@`)
