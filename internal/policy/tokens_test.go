package policy

import (
	"cmp"
	"testing"
)

func TestSettingsLoseTheirTokensAndNothingElse(t *testing.T) {
	token := "ghp_k3Jq8Zr1Vb6Nw0Xy" + "5Tc9Lm2Hd7Pf4Gs8Ae1U"
	for before, want := range map[string]string{
		"export DEPLOY_TOKEN=made-up-1; A=b":                    "export DEPLOY_TOKEN=; A=b",
		"export DB_PASSWORD='two words'":                        "export DB_PASSWORD=''",
		"set -gx MODEL_API_KEY made-up-1":                       "set -gx MODEL_API_KEY ",
		"alias x='curl -u me:" + token + " host'":               "alias x='curl -u me: host'",
		`{"env":{"TOKEN":"MADE-UP","MODE":"on"}}`:               `{"env":{"TOKEN":"","MODE":"on"}}`,
		`{"headers": {"Authorization": "Bearer made-up"}}`:      `{"headers": {"Authorization": ""}}`,
		"extraheader = AUTHORIZATION: basic bWFkZTp1cA==":       "extraheader = ",
		`[url "https://me:made-up@code.test/"]`:                 `[url "https://code.test/"]`,
		`export DB_PASSWORD='Tr0ub$dor3' PGPASSWORD=ab1,cd\;ef`: "export DB_PASSWORD='' PGPASSWORD=",
		`alias go="API_TOKEN=9f8e deploy --api-key 9f8e"`:       `alias go="API_TOKEN= deploy --api-key "`,
		`{"args": ["--api-key", "9f8e"], "auth_on":true}`:       `{"args": ["--api-key", ""], "auth_on":true}`,
		`alias db='mysql -u me -pword app' in="sshpass -p word ssh h"`: `alias db='mysql -u me -p app' ` +
			`in="sshpass -p  ssh h"`,

		"url = https://h.test/q.git?private_token=abcdef0123":      "url = https://h.test/q.git?private_token=",
		`"https://h.test/?a=1&sig=x%2F&key=word&b=$B#top"`:         `"https://h.test/?a=1&sig=&key=&b=$B#top"`,
		`OPTS=-Ddb.password=9f8e A=--token="9f 8e" B=C=PIN_KEY=1a`: `OPTS=-Ddb.password= A=--token="" B=C=PIN_KEY=`,
		"run: API_TOKEN=9f8e x\nH=--header=X-Api-Key:9f8e":         "run: API_TOKEN= x\nH=--header=X-Api-Key:",
		`{"inner": "{\"token\":\"9f8e\",\"a\":\"b\"}"}`:            `{"inner": "{\"token\":\"\",\"a\":\"b\"}"}`,
		"fetch = +refs/heads/secret:refs/remotes/o/secret":         "",

		"url = git@secrets:team/r.git\nurl = https://auth-1:8443/r?token=$T": "",
		`alias db='mysql -u me -p app'; mkdir -p x; curl -u "$ME" h`:         "",
		`env_key = "AI21_API_KEY"`:                                           "",
		`export GITHUB_TOKEN=$(gh auth token) SSH_KEY=~/.key`:                "",
		"env_key = \"OPENAI_API_KEY\"\nauth_method = \"apikey\"":             "",
		`{"apiKey": "{env:KEY}", "max_token": 100, "author": "A. Dev"}`:      "",
		"url = ssh://git@code.test/r.git\nsigningkey = 0A1B2C3D":             "",
	} {
		if got := WithoutTokens(before); got != cmp.Or(want, before) {
			t.Errorf("%s\nbecame\n%s", before, got)
		}
	}
}
