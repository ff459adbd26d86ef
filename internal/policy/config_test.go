package policy

import (
	"encoding/binary"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func load(t *testing.T, text string) (File, error) {
	t.Helper()
	path := t.TempDir() + "/c.toml"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := Load(path)
	file.Path, file.Hash = "", ""
	return file, err
}

func TestConfigReadsTheSameHoweverItWasSaved(t *testing.T) {
	const text = "[sandbox]\nmemory = '1.5GiB'\ntimeout = 90\nallow-host = ['a.test']\n[[check]]\nrun = '''\na\nb'''\n"
	want, err := load(t, text)
	if err != nil || want.Sandbox.Memory != 3<<29 || want.Sandbox.Timeout != 90*time.Second ||
		want.Checks[0].Run != "a\nb" {
		t.Fatalf("got %+v, %v", want, err)
	}
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	for _, variant := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), string(wide),
		strings.NewReplacer("'1.5GiB'", "'1536 mb'", "90", "'1m30s'", "allow-host", "allow_host").Replace(text)} {
		if got, err := load(t, variant); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", variant, got, err)
		}
	}
}

func TestChoicesAreReadInAnyLetterCase(t *testing.T) {
	const text = `[sandbox]
profile = 'STANDARD'
net = 'None'
backend = 'Copy'
runtime = 'gVisor'
high-risk-runtime = 'gVisor'
kill_on = ['Blocked-Host']
[review]
block = ['SECRET']
[[check]]
run = 'x'
on = ['Apply']
stdin = 'Patch'
format = 'SARIF'
severity = 'Error'`
	want, _ := load(t, strings.ToLower(text))
	if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) || got.Sandbox.Profile != Standard {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestMistakesNameTheirLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"[sandbox]\n\nmemroy = 1":                    `:3: unknown key "sandbox.memroy"`,
		"check = [{run = 'x'},\n{rn = 'y'}]":         `:2: unknown key "rn"`,
		"[sandbox]\n[sandbox.extra]":                 `:2: unknown key "sandbox.extra"`,
		"[[check]]\nrun = 'x'\nFromProject = true":   `:3: unknown key "check.FromProject"`,
		"[sandbox]\n# memory\nmemory = '1,5G'":       `:3: memory: "1,5G" is not a size`,
		"[sandbox]\nprofile = 'agnet'":               `:2: profile: "agnet" is not one of`,
		"[sandbox]\nshare = '~'":                     `:2: sandbox.share must be a list of strings, in [ ], in "share`,
		"[[check]]\nrun = 'x'\non = [\n'comit']":     `:4: on: "comit" is not one of`,
		"[[check]]\nrun = 'x'\n[[check]]\nname='no'": `:3: check: each check needs a command`,
		"[[check]]\nrun = 'x'\ndir = '../up'":        `:3: dir: `,
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "c.toml"+want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func expectRefusals(t *testing.T, messages map[string]string) {
	t.Helper()
	for text, want := range messages {
		_, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), "c.toml"+want) || len(err.Error()) > 1000 {
			t.Errorf("%.100q gives %.1000v, want %s", text, err, want)
		}
	}
}

func TestNothingIsIgnoredInSilence(t *testing.T) {
	expectRefusals(t, map[string]string{
		"[sandbox]\nnet = 'none'\nNet = 'host'":                    `:3: "sandbox.net" is also spelled "Net"`,
		"[[check]]\nrun = 'a'\n[[Check]]\nrun = 'b'":               `:3: "check" is also spelled "Check"`,
		"[gc]\nmax_size = '1G'\nmax-size = '2G'":                   `:3: max_size: it is also set`,
		"[sandbox]\nmemory = ''":                                   `:2: sandbox.memory has an empty value`,
		"[[check]]\nrun = 'a'\non = [\n'']":                        `:4: check.on has an empty value`,
		"[[check]]\nrun = '''a'''\nname = ''\n[[check]]\nrun = ''": `:5: check.run has an empty value`,
		strings.Repeat("[[check]]\nrn = 1\n", 50):                  `:2: unknown key "check.rn", among many others`,
		"[[check]]\nrun = \"a\\u0000\"":                            `:2: check.run holds a NUL`,
	})
	for _, text := range []string{"[[check]]\nrun = 'a'\n[[check]]\nRun = 'b'", "check = [{run = 'a'}, {Run = 'b'}]"} {
		file, err := load(t, text)
		if err != nil || len(file.Checks) != 2 {
			t.Errorf("%q gives %+v, %v", text, file.Checks, err)
		}
	}
	link := t.TempDir() + "/c.toml"
	if err := os.Symlink("moved", link); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(link); err == nil || !strings.Contains(err.Error(), `a link to "moved"`) {
		t.Errorf("a broken link gives %v", err)
	}
}

func TestMistakesAreExplainedInTheTermsOfTheFile(t *testing.T) {
	expectRefusals(t, map[string]string{
		"sandbox = 1":                                    `:1: sandbox must be a section`,
		"check = ['x']":                                  `:1: check must be a [[check]] section`,
		"[[sandbox]]":                                    `:1: sandbox must be a section, with its name in [ ]`,
		"[sandbox.memory]":                               `:1: sandbox.memory must be a number`,
		"[sandbox]\ntimeout = 00:10:00":                  `:2: sandbox.timeout must be a number, or a string`,
		"[sandbox]\nnet = none":                          `:2: strings must be quoted`,
		"[sandbox]\nnet =\u00a0'none'":                   `:2: unexpected character U+00A0`,
		"[sandbox]\nnet = “none”":                        `:2: unexpected character U+201C`,
		"[sandbox]\nimage = 'caf\xe9'":                   `:2: this is not UTF-8 text`,
		"[\x00g\x00c\x00]\x00":                           `:1: this is not UTF-8 text`,
		"[sandbox]\nnet.x = 1":                           `:2: sandbox.net must be a string`,
		"[agent.a]\nenv = [1]":                           `:2: agent.a.env must be a list of strings`,
		"[sandbox]\nhide = [a]":                          `:2: strings must be quoted`,
		"[sandbox]\nMemory = 'x'":                        `:2: memory: `,
		"[[check]]\nfix = 'true'":                        `:2: check.fix must be true or false`,
		"[[check]]\nrun = 'a'\n[[check]]\nfix = true":    `:3: check: each check needs a command`,
		"[sandbox]\nhide = " + strings.Repeat("[", 9000): `:2: `,
		strings.Repeat("k = 1\n", maxKeys+1):             ` has more than 10000 keys`,
	})
}

func TestAProjectOnlyTightensUntilTrusted(t *testing.T) {
	c := Config{
		User: File{Sandbox: Settings{Profile: Agent}},
		Project: File{
			Sandbox: Settings{
				Profile: Trusted,
				Net:     NetHost,
				Memory:  Unlimited,
				Pids:    5,
				Share:   []string{"/"},
				Hide:    []string{"!x"},
			},
		},
	}
	p, err := c.Resolve(Request{})
	if err != nil || p.Profile != Agent || p.Net != NetAllowlist || p.Memory != 4<<30 ||
		p.Pids != 5 || len(p.Share) > 0 ||
		!slices.Equal(p.Skipped, []string{"profile", "net", "hide", "share", "memory"}) {
		t.Errorf("untrusted: %+v, %v", p, err)
	}
	c.Trusted = true
	p, err = c.Resolve(Request{})
	if err != nil || p.Profile != Trusted || p.Net != NetHost || len(p.Share) != 1 {
		t.Errorf("trusted: %+v, %v", p, err)
	}
	p, err = c.Resolve(Request{Floor: Agent})
	if err != nil || p.Profile != Agent || p.Net != NetAllowlist {
		t.Errorf("with a floor: %+v, %v", p, err)
	}
}

func TestPrivateLiesBetweenHostAndAllowlist(t *testing.T) {
	secret := []string{"KEY@a.test"}
	for _, c := range []struct {
		user, untrusted, flags Settings
		want                   string
	}{
		{untrusted: Settings{Net: NetPrivate}, want: NetPrivate},
		{user: Settings{Net: NetPrivate}, untrusted: Settings{Net: NetHost}, want: NetPrivate},
		{user: Settings{Net: NetAllowlist}, untrusted: Settings{Net: NetPrivate}, want: NetAllowlist},
		{user: Settings{Net: NetPrivate}, flags: Settings{Profile: Agent}, want: NetAllowlist},
		{user: Settings{Secret: secret}, untrusted: Settings{Net: NetPrivate}, want: NetAllowlist},
		{user: Settings{Secret: secret}, flags: Settings{Net: NetPrivate}, want: NetPrivate},
	} {
		config := Config{User: File{Sandbox: c.user}, Project: File{Sandbox: c.untrusted}}
		if p, err := config.Resolve(Request{Flags: c.flags}); p.Net != c.want || err != nil {
			t.Errorf("%+v gives %s, %v", c, p.Net, err)
		}
	}
}

func TestGlobs(t *testing.T) {
	globs := Globs{"*.go", "!gen/", "/top", "docs/**", "build/"}
	for path, want := range map[string]bool{"a.go": true, "x/y/a.go": true, "x/gen/a.go": false, "top": true,
		"top/f": true, "x/top": false,
		"docs/a/b": true, "x/docs/a": false, "build": false, "x/build/f": true} {
		if globs.Match(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

func BenchmarkManyUnknownKeys(b *testing.B) {
	path := b.TempDir() + "/c.toml"
	text := strings.Repeat("[[check]]\nrun = 'x'\nunknown = 1\n", 3000)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := Load(path); err == nil {
			b.Fatal("the file was accepted")
		}
	}
}
