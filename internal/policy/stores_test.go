package policy

import "testing"

func TestSettingsStayAndCredentialsGo(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{
			"registry=https://npm.test/\n//npm.test/:_authToken=abc\nignore-scripts=true\n",
			"registry=https://npm.test/\nignore-scripts=true\n",
		},
		{"//a/:_password = abc\r\n; _auth=old\r\nfund=false", "fund=false"},
		{
			"npmScopes:\n  x:\n    npmAuthToken: >\n      abc\n    npmAlwaysAuth: true\n",
			"npmScopes:\n  x:\n    npmAlwaysAuth: true\n",
		},
		{
			"[global]\nindex-url = https://me:p@ss@pypi.test/simple\n",
			"[global]\nindex-url = https://pypi.test/simple\n",
		},
		{"repoPassword=one\\\ntwo\norg.gradle.daemon=false\n", "org.gradle.daemon=false\n"},
		{
			"<server><id>x</id><password>\nabc</password></server>",
			"<server><id>x</id><password></password></server>",
		},
		{"npmAuthToken: \"${T:-abc}\"\n", ""},
	} {
		if got := withoutCredentials(c.content); got != c.want {
			t.Errorf("%q became %q", c.content, got)
		}
	}
	for _, content := range []string{
		"//a/:_authToken=${NPM_TOKEN}\n", "@corp:registry=https://npm.test/token/\n",
		"@secret:registry=https://npm.test/\n",
		"npmRegistries:\n  \"https://npm.test/token\":\n    npmAlwaysAuth: true\n",
	} {
		if got := withoutCredentials(content); got != content {
			t.Errorf("%q became %q", content, got)
		}
	}
}
