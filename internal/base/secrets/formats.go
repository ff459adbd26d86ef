package secrets

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// format describes what one kind of credential looks like. docs/secrets.md gives the source of each format.
type format struct {
	kind    string
	pattern func() *regexp.Regexp // its first group is the secret part
	hints   []string              // every match contains one of these, which have at least shortestHint bytes
}

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// inContext returns a format whose pattern also matches the text around the secret part.
func inContext(kind, pattern string, hints ...string) format {
	return format{kind, lazy(pattern), hints}
}

// token returns a format that can start wherever a word can.
func token(kind, pattern string, hints ...string) format {
	return inContext(kind, `(?:\b|_|`+escape+`)(`+pattern+`)`, hints...)
}

// encoded returns a format that is all base64. It may not start inside other base64, since any large blob would then
// contain a match by chance.
func encoded(kind, pattern string, hints ...string) format {
	return inContext(kind, `(?:^|[^A-Za-z0-9+/]|`+escape+`)(`+pattern+`)`, hints...)
}

const (
	alnum     = `[A-Za-z0-9]`
	base64    = `[A-Za-z0-9+/]`
	base64URL = `[\w-]`

	// An escape in a string, a URL or coloured output ends in a letter or digit that is no part of the next word.
	escape = `\\[nrt]|\\u[[:xdigit:]]{4}|%[[:xdigit:]]{2}|\[[0-9;]*[mK]`

	// The later parts are optional: a search that read far and then failed would be repeated for every match
	// on its way, in quadratic time.
	jwt = `eyJ` + base64URL + `{10,}(?:\.` + base64URL + `+){0,2}`

	// GitLab's routable tokens end in a version, which the first ones lack, then a length and a checksum.
	routingTail = `(?:\.[0-9a-z]{2})?\.[0-9a-z]{9}`
)

const privateKey = "private key"

// A BEGIN line alone is only talk about keys. A body must follow, on the next lines or, in a string literal, after \n.
const (
	keyBegin = `----[- ]BEGIN (?:[A-Z0-9][A-Z0-9.-]* )*(?:PRIVATE KEY(?: BLOCK)?|SECRET KEY BLOCK)[- ]----`
	keyGap   = `(?:\s|\\+[rn])`
	// A header never runs into the dashes of the next key, which keeps the time linear.
	keyHeader = `[\w-]+: (?:-{0,3}[^-\n])*?-{0,3}(?:\n|\\n)`
	// An unquoted shell variable turns line breaks into spaces.
	keyFlatHeader = `[\w-]+: [\w,-]+ `
	keyBody       = base64 + `{40,}(?:` + keyGap + `*[A-Za-z0-9+/=]+)*`
	keyBlock      = keyBegin + `(?:` + keyGap + `|` + keyHeader + `|` + keyFlatHeader + `)*(` + keyBody + `)`
)

func anyOf(patterns ...string) string { return strings.Join(patterns, "|") }

var formats = sync.OnceValue(func() []format {
	gitLab := []string{
		"glpat-", "gloas-", "gldt-", "glrt-", "glrtr-", "glcbt-", "glptt-",
		"glft-", "glimt-", "glagent-", "glwt-", "glsoat-", "glffct-",
	}
	awsNames := []string{
		"secret_access_key", "SECRET_ACCESS_KEY", "secret-access-key", "SecretAccessKey", "secretAccessKey",
	}
	return []format{
		token("GitHub token",
			anyOf(`ghs_`+alnum+`+_`+jwt, `gh[pousr]_`+alnum+`{36,}`, `github_pat_\w{60,}`),
			"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
		token("GitLab token",
			anyOf(`glcbt-`+jwt, `(?:`+anyOf(gitLab...)+`)`+base64URL+`{20,}(?:`+routingTail+`)?`),
			gitLab...),
		token("AWS access key", `(?:AKIA|ASIA)[A-Z2-7]{16}\b`, "AKIA", "ASIA"),
		// It has no prefix, so only the names that AWS gives it tell it from a hash.
		inContext("AWS secret key",
			`(?:`+anyOf(awsNames...)+`)[\s"'\\=:>]+(`+base64+`{40})(?:[^\w+/]|$)`,
			awsNames...),
		encoded("AWS Bedrock key", `(?:ABSK|bedrock-api-key-)`+base64+`{109,}=*`, "ABSK", "bedrock-api-key-"),
		token("Google API key", anyOf(`AIza`+base64URL+`{35}`, `AQ\.Ab`+base64URL+`{40,}`), "AIza", "AQ.Ab"),
		token("Google access token", `ya29\.(?:[a-z]\.)?`+base64URL+`{40,}`, "ya29."),
		token("Google client secret", `GOCSPX-`+base64URL+`{28,}`, "GOCSPX-"),
		token("Slack token",
			anyOf(
				`(?:xox[abprs]|xwfp)-[0-9]{6,}-`+base64URL+`{10,}`,
				`(?:xoxe\.xox[bp]|xoxe\.xapp|xoxe|xapp)-[0-9]-`+base64URL+`{40,}`,
			),
			"xox", "xwfp-", "xapp-"),
		inContext("Slack webhook",
			`hooks\.slack\.com/(?:services|triggers|workflows)/([TE]\w+/(?:\w+/){1,2}\w{20,})`,
			"hooks.slack.com"),
		token("Stripe key", `(?:[sr]k_live|sk_org_live|sk_org)_`+alnum+`{20,}`, "k_live_", "sk_org_"),
		token("webhook secret", `whsec_`+base64+`{32,}=*`, "whsec_"),
		token("npm token", `npms?_`+alnum+`{36,48}\b`, "npm_", "npms_"),
		token("PyPI token", `pypi-AgE`+base64URL+`{82,}`, "pypi-AgE"),
		token("Anthropic key", `sk-ant-`+base64URL+`{40,}`, "sk-ant-"),
		token("OpenAI key",
			anyOf(`sk-(?:proj|svcacct|admin)-`+base64URL+`{40,}`, `sk-`+base64URL+`{20,}T3BlbkFJ`+base64URL+`{20,}`),
			"sk-proj-", "sk-svcacct-", "sk-admin-", "T3BlbkFJ"),
		token("Hugging Face token", anyOf(`hf_`+alnum+`{34}\b`, `hf_(?:oauth|jwt)_`+jwt), "hf_"),
		token("SendGrid key", `SG\.`+base64URL+`{22}\.`+base64URL+`{43}`, "SG."),
		token("DigitalOcean token", `do[opr]_v1_[a-f0-9]{64}`, "dop_v1_", "doo_v1_", "dor_v1_"),
		token("age key", `AGE-SECRET-KEY-(?:PQ-)?1[0-9A-Z]{58}`, "AGE-SECRET-KEY-"),
		inContext("Azure storage key", `AccountKey=(`+base64+`{86}==)`, "AccountKey="),
		encoded("Azure storage key", base64+`{76}\+ASt`+base64+`{6}==`, "+ASt"),
		encoded("Azure key", alnum+`{52}JQQJ9`+alnum+`{27,}=*`, "JQQJ9"),
		inContext(privateKey, keyBlock, "PRIVATE KEY", "SECRET KEY BLOCK"),
	}
})

// emulatorKeys are how the keys of Azure's Storage and Cosmos DB emulators start. These keys are public.
var emulatorKeys = []string{"Eby8vdM02xNO", "C2y6yDjf5/R+"}

// placeholder reports whether a token has the form of a credential, but is an example or a public key.
func placeholder(token string) bool {
	if strings.Contains(token, "EXAMPLE") || slices.Contains(emulatorKeys, token[:12]) {
		return true
	}
	token = strings.TrimRight(token, "=")
	tail := token[len(token)-12:]
	return strings.Count(tail, tail[:1]) == len(tail)
}
