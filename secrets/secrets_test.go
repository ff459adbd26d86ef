package secrets

import (
	"strings"
	"testing"
)

// made returns n characters of an alphabet, so that no credential stands in this file.
func made(alphabet string, n int) string { return strings.Repeat(alphabet, n)[:n] }

func TestEachFormatIsFoundAndMasked(t *testing.T) {
	const mixed, upper = "k3Jq8Zr1Vb6Nw", "K3JQ7ZR2VB6NW"
	samples := map[string]string{
		"GitHub token":       "ghp_" + made(mixed, 36),
		"GitLab token":       "glpat-" + made(mixed, 20),
		"AWS access key":     "AKIA" + made(upper, 16),
		"AWS secret key":     "aws_secret_access_key = " + made(mixed, 40),
		"Google API key":     "AIza" + made(mixed, 35),
		"Slack token":        "xoxb-1234567-" + made(mixed, 24),
		"Slack webhook":      "https://hooks.slack.com/services/T01/B02/" + made(mixed, 24),
		"Stripe key":         "sk_live_" + made(mixed, 24),
		"npm token":          "npm_" + made(mixed, 36),
		"PyPI token":         "pypi-AgE" + made(mixed, 60),
		"Anthropic key":      "sk-ant-" + made(mixed, 60),
		"OpenAI key":         "sk-proj-" + made(mixed, 60),
		"Hugging Face token": "hf_" + made("kJqZrVbNw", 34),
		"SendGrid key":       "SG." + made(mixed, 22) + "." + made(mixed, 43),
		"DigitalOcean token": "dop_v1_" + made("0a1b2c", 64),
		"age key":            "AGE-SECRET-KEY-1" + made(upper, 58),
		"Azure storage key":  "AccountKey=" + made(mixed, 86) + "==",
		privateKey:           "-----BEGIN OPENSSH PRIVATE KEY-----\n" + made(mixed, 64) + "\n-----END",
	}
	for _, f := range formats() {
		text := "before " + samples[f.kind] + " after"
		matches := Find(text)
		if len(matches) != 1 || matches[0].Kind != f.kind {
			t.Errorf("%s: got %v", f.kind, matches)
			continue
		}
		masked := Mask(text)
		if strings.Contains(masked, text[matches[0].Start:matches[0].End]) || !strings.HasSuffix(masked, " after") {
			t.Errorf("%s is masked as %q", f.kind, masked)
		}
	}
}

func TestTalkAboutCredentialsIsNone(t *testing.T) {
	for _, text := range []string{
		"ghp_" + made("x", 36), "AKIAIOSFODNN7EXAMPLE", "ghp_short", "password = hunter2", "a file starts with -----BEGIN RSA PRIVATE KEY----- and",
	} {
		if matches := Find(text); matches != nil || Mask(text) != text {
			t.Errorf("%q: got %v", text, matches)
		}
	}
}

func TestSensitiveVariables(t *testing.T) {
	for setting, want := range map[string]bool{
		"GITHUB_TOKEN=x": true, "api_key=x": true, "PGPASSWORD=x": true, "DATABASE=postgres://u:p@h/d": true,
		"PWD=/x": false, "KEYBOARD=us": false, "URL=https://h:80/x": false,
	} {
		name, value, _ := strings.Cut(setting, "=")
		if SensitiveVariable(name, value) != want {
			t.Errorf("%s: want %v", setting, want)
		}
	}
}
