package secrets

import (
	"strings"
	"testing"
	"time"
)

// made returns n characters of an alphabet, so that no credential stands in this file.
func made(alphabet string, n int) string { return strings.Repeat(alphabet, n)[:n] }

func mixed(n int) string   { return made("k3Jq8Zr1Vb6Nw", n) }
func upper(n int) string   { return made("K3JQ7ZR2VB6NW", n) }
func urlSafe(n int) string { return made("k3J-q8Zr_1Vb6Nw", n) }
func hex(n int) string     { return made("0a1b2c", n) }

func madeJWT() string { return "eyJ" + mixed(36) + ".eyJ" + urlSafe(380) + "." + urlSafe(86) }

// tokens returns credentials that need no context, by kind.
func tokens() map[string][]string {
	samples := map[string][]string{
		"GitHub token": {
			"ghp_" + mixed(36), "gho_" + mixed(36), "ghu_" + mixed(36), "ghs_" + mixed(36), "ghr_" + mixed(76),
			"github_pat_" + mixed(22) + "_" + mixed(59),
			"ghs_1234567_" + madeJWT(),
			"ghs_1234567_eyJ" + mixed(36) + ".eyJ" + mixed(72) + "." + mixed(36),
		},
		"GitLab token": {
			"glpat-" + urlSafe(40) + ".01." + hex(9),
			"glrt-" + urlSafe(40) + "." + hex(9),
			"glcbt-" + madeJWT(),
		},
		"AWS access key":       {"AKIA" + upper(16), "ASIA" + upper(16)},
		"AWS Bedrock key":      {"ABSK" + mixed(127) + "=", "bedrock-api-key-" + made("k3J+q8/Z", 400)},
		"Google API key":       {"AIza" + urlSafe(35), "AQ.Ab" + urlSafe(48)},
		"Google access token":  {"ya29." + urlSafe(200), "ya29.c." + urlSafe(900)},
		"Google client secret": {"GOCSPX-" + urlSafe(28)},
		"Slack token": {
			"xoxb-1234567-" + mixed(24), "xwfp-1234567-1234567-" + hex(32), "xapp-1-A012-1234567-" + hex(64),
			"xoxe-1-" + mixed(146), "xoxe.xoxb-1-" + mixed(164), "xoxe.xoxp-1-" + mixed(164),
		},
		"Stripe key": {
			"sk_live_" + mixed(24), "rk_live_" + mixed(99), "sk_org_" + mixed(99), "sk_org_live_" + mixed(99),
		},
		"webhook secret": {"whsec_" + mixed(32), "whsec_" + made("k3J+q8/Z", 43) + "="},
		"npm token":      {"npm_" + mixed(36), "npms_" + mixed(48)},
		"PyPI token":     {"pypi-AgE" + urlSafe(82)},
		"Anthropic key":  {"sk-ant-api03-" + urlSafe(95), "sk-ant-oat01-" + urlSafe(95)},
		"OpenAI key": {
			"sk-proj-" + urlSafe(156), "sk-svcacct-" + urlSafe(156), "sk-admin-" + urlSafe(124),
			"sk-" + mixed(20) + "T3BlbkFJ" + mixed(20), "sk-team-" + mixed(20) + "T3BlbkFJ" + mixed(20),
		},
		"Hugging Face token": {"hf_" + mixed(34), "hf_oauth_" + madeJWT(), "hf_jwt_" + madeJWT()},
		"SendGrid key":       {"SG." + urlSafe(22) + "." + urlSafe(43)},
		"DigitalOcean token": {"dop_v1_" + hex(64), "doo_v1_" + hex(64), "dor_v1_" + hex(64)},
		"age key":            {"AGE-SECRET-KEY-1" + upper(58), "AGE-SECRET-KEY-PQ-1" + upper(58)},
		"Azure storage key":  {"/" + mixed(75) + "+ASt" + mixed(6) + "=="},
		"Azure key":          {mixed(52) + "JQQJ99" + mixed(26), mixed(52) + "JQQJ99" + mixed(28) + "=="},
	}
	for _, name := range strings.Fields("pat oas dt rt rtr cbt ptt ft imt agent wt soat ffct") {
		samples["GitLab token"] = append(samples["GitLab token"], "gl"+name+"-"+urlSafe(20))
	}
	return samples
}

// wantMasked fails unless secret, all of it and nothing else, is found once and masked.
func wantMasked(t *testing.T, kind, before, secret, after string) {
	t.Helper()
	text := before + secret + after
	want := Match{kind, len(before), len(before) + len(secret)}
	if got := Find(text); len(got) != 1 || got[0] != want {
		t.Errorf("%q: got %v, want %v", text, got, want)
	} else if masked := Mask(text); masked != before+want.Mask()+after {
		t.Errorf("%q is masked as %q", text, masked)
	}
}

func TestTokensAreMaskedWholeWhereverTheyStand(t *testing.T) {
	places := [][2]string{
		{"", ""}, {"use ", ". Then"}, {`"`, `"`}, {"KEY=", "\r\n"}, {"https://x:", "@host"}, {"key_", " "},
		{`"one\n`, `\ntwo"`}, {`\t`, ","}, {`\u003d`, `\u0026`}, {"key%3D", "%26"}, {"\x1b[1;32m", "\x1b[0m"},
	}
	for kind, samples := range tokens() {
		for _, sample := range samples {
			for _, place := range places {
				wantMasked(t, kind, place[0], sample, place[1])
			}
			if got := Find(sample + " " + sample); len(got) != 2 {
				t.Errorf("%s twice: got %v", sample, got)
			}
		}
	}
}

func TestEachFormatHasASample(t *testing.T) {
	testedInContext := map[string]bool{"AWS secret key": true, "Slack webhook": true, privateKey: true}
	samples := tokens()
	for _, f := range formats() {
		if samples[f.kind] == nil && !testedInContext[f.kind] {
			t.Errorf("%s has none", f.kind)
		}
	}
}

func TestAWSSecretKeysAreKnownByTheirNames(t *testing.T) {
	places := [][2]string{
		{"aws_secret_access_key = ", "\n"}, {"AWS_SECRET_ACCESS_KEY=", ""}, {`"SecretAccessKey": "`, `",`},
		{`\"SecretAccessKey\":\"`, `\"`}, {"secretAccessKey: '", "'"}, {":secret_access_key => '", "'"},
		{"aws-secret-access-key: ", "\n"}, {"aws configure set aws_secret_access_key ", "\n"},
		{"<SecretAccessKey>", "</SecretAccessKey>"},
	}
	for _, key := range []string{mixed(40), mixed(39) + "/", mixed(39) + "+", "/" + mixed(39)} {
		for _, place := range places {
			wantMasked(t, "AWS secret key", place[0], key, place[1])
		}
	}
}

func TestCredentialsInAddresses(t *testing.T) {
	wantMasked(t, "Slack webhook", "https://hooks.slack.com/services/", "T01/B02/"+mixed(24), " ")
	wantMasked(t, "Slack webhook", "https://hooks.slack.com/triggers/", "E01/123/"+hex(32), " ")
	wantMasked(t, "Slack webhook", "https://hooks.slack.com/workflows/", "T01/A02/123/"+mixed(24), " ")
	wantMasked(t, "Azure storage key", "AccountName=a;AccountKey=", mixed(86)+"==", ";")
	wantMasked(t, "Azure storage key", "AccountName=a;AccountKey=", mixed(76)+"+ASt"+mixed(6)+"==", ";")
}

func TestPrivateKeys(t *testing.T) {
	body := mixed(64) + "\n" + mixed(64) + "\n" + mixed(10) + "=="
	begin := func(label string) string { return "-----BEGIN " + label + "-----\n" }
	encrypted := begin("RSA PRIVATE KEY") + "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC," + hex(32) + "\n\n"
	starts := []string{
		encrypted,
		begin("PGP PRIVATE KEY BLOCK") + "Comment: " + hex(40) + "\nComment: A--B <a@b.test>\n\n",
		begin("PGP SECRET KEY BLOCK"),
		"---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nComment: \"2048-bit rsa\"\n",
	}
	for _, algorithm := range []string{"", "OPENSSH ", "EC ", "ENCRYPTED ", "ED25519 ", "RSA-PSS ", "X9.42 DH "} {
		starts = append(starts, begin(algorithm+"PRIVATE KEY"))
	}
	for _, lineBreak := range []string{"\n", "\r\n", "\n    ", `\n`, `\r\n`, `\\n`} {
		broken := strings.NewReplacer("\n", lineBreak).Replace
		for _, start := range starts {
			wantMasked(t, privateKey, broken(start), broken(body), broken("\n-----END"))
		}
	}
	flat := strings.NewReplacer("\n", " ").Replace
	wantMasked(t, privateKey, flat(encrypted), flat(body), " -----END")
}

func TestTalkAboutCredentialsIsNone(t *testing.T) {
	for _, text := range []string{
		"ghp_" + made("x", 36), "AKIAIOSFODNN7EXAMPLE", "ghp_short", "password = hunter2", "ghs_APPID_JWT",
		"a file starts with -----BEGIN RSA PRIVATE KEY----- and",
		"-----BEGIN PUBLIC KEY-----\n" + mixed(64) + "\nis no PRIVATE KEY",
		"task-proj-" + urlSafe(60), "hf_oauth_expiration_minutes_for_this_space", "npm_config_" + mixed(36),
		"sk_test_" + mixed(24), "sk_org_test_" + mixed(99), "pk_live_" + mixed(24), "xapp-1-your-token-here",
		"secretAccessKey: " + mixed(41), "secretAccessKey: " + mixed(40) + "/more", "commit " + hex(40),
		"AccountKey=" + made("x", 86) + "==",
		"AccountKey=" + emulatorKeys[0] + mixed(74) + "==",
		"AccountKey=" + emulatorKeys[1] + mixed(74) + "==",
		mixed(100) + "/ABSK" + mixed(200),
	} {
		if matches := Find(text); matches != nil || Mask(text) != text {
			t.Errorf("%q: got %v", text, matches)
		}
	}
}

// Each piece has a match, and the start of another that could read to the end of the text before it fails.
func TestTimeIsLinear(t *testing.T) {
	const begin = "-----BEGIN PRIVATE KEY-----"
	for _, piece := range []string{
		"ghs_" + mixed(36) + "_eyJ-",
		"hf_jwt_eyJ-hf_" + mixed(34) + "-",
		begin + "a: " + begin + mixed(40) + "!",
		"a: " + begin + mixed(40) + "!" + begin + "\n",
	} {
		text := strings.Repeat(piece, 1<<19/len(piece))
		started := time.Now()
		Find(text)
		// Linear time is a fraction of a second here, and quadratic time is minutes.
		if took := time.Since(started); took > 20*time.Second {
			t.Errorf("%q repeated took %v", piece, took)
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
