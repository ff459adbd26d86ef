package config

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The parts that random configuration is made of.
var (
	configHeaders = []string{
		"[core]", "[Color.Diff]", `[remote "Or.igin"]`, `[a.B "C"]`, `[a ""]`, `[ "b"]`, "[.]", "[a.]", "[1-]",
		"[a \t\r\"\\\"\\\\\\n]#\"]", "[core \"pager\x00\"]", "[a \"b.c\x00d\"]", "[a][b]",
	}
	configKeys   = []string{"key", "\tKey-2 ", "k\t"}
	configValues = []string{
		"word", "Two words", " ", "\t", "\r", `""`, `" q;#\t "`, `\n`, `\b`, `\"`, `\\`, "\\\n", "\\\r\n", "\"a\\\nb\"",
		"; note", "# note \\", "=", "[x]", "\x00", "\xff", "\v", "é",
	}
	configLineEnds = []string{"\n", "\n", "\r\n", "\n\n", "\n# note\\\n", "\n\r ; note\n"}
	configNoise    = []string{
		"", `"`, `\`, "[", "]", "[]", ".", "=", " ", "\r",
		"\n", "\f", "\x00", "#", "_", "1", "é", byteOrderMark, "\xef",
	}
)

// randomConfig makes a sound file, and half the time damages it.
func randomConfig(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := pick("", "", "", byteOrderMark)
	for range 1 + random.IntN(4) {
		if random.IntN(2) == 0 {
			text += pick(configHeaders...) + pick("\n", "\r\n", " ", "", " # note\n")
		}
		text += pick(configKeys...)
		if random.IntN(5) > 0 {
			text += "="
			for range random.IntN(5) {
				text += pick(configValues...)
			}
		}
		text += pick(configLineEnds...)
	}
	at := random.IntN(len(text))
	switch random.IntN(6) {
	case 0:
		return text[:at]
	case 1, 2:
		return text[:at] + pick(configNoise...) + text[at+random.IntN(2):]
	default:
		return text
	}
}

// listedByGit returns each setting as its name, and then a newline and its value if it has one.
func listedByGit(t *testing.T, dir, text string) (listed []string, accepted bool) {
	file := filepath.Join(dir, "config")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("git", "config", "--file", file, "--list", "-z")
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if exited && strings.Contains(string(exit.Stderr), "bad config line") {
		return nil, false
	}
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	listed = strings.Split(string(out), "\x00")
	return listed[:len(listed)-1], true
}

func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	dir := t.TempDir()
	probe, _ := listedByGit(t, dir, "k = a\tb")
	gitKeepsBlanks := slices.Equal(probe, []string{"k\na\tb"})
	toSpaces := strings.NewReplacer("\t", " ", "\r", " ")
	agrees := func(s setting, listed string) bool {
		name, value, hasValue := strings.Cut(listed, "\n")
		sameValue := value == s.value || !gitKeepsBlanks && toSpaces.Replace(value) == toSpaces.Replace(s.value)
		return name == s.name() && hasValue == s.hasValue && sameValue
	}
	const cases = 1000
	refused := 0
	random := rand.New(rand.NewPCG(1, 0))
	for range cases {
		text := randomConfig(random)
		listed, accepted := listedByGit(t, dir, text)
		settings, err := parse([]byte(text))
		if accepted != (err == nil) || !slices.EqualFunc(settings, listed, agrees) {
			t.Fatalf("%q\ngit: %q, accepted: %v\nws: %#v, %v", text, listed, accepted, settings, err)
		}
		if !accepted {
			refused++
		}
	}
	if refused < cases/20 || refused > cases/2 {
		t.Errorf("git refused %d of %d, which leaves one side barely tested", refused, cases)
	}
}

func TestWhichSettingsAreRisky(t *testing.T) {
	for text, want := range map[string]string{
		"[color.diff]\nmeta = blue\n[Branch.Main] remote = origin": "",
		byteOrderMark + "[core]\r\nbare\r\n":                       "",
		"[user]\nname = a\\\n[core] pager = less":                  "",
		"[user]\nname = a # \\\n[core] pager = less":               "core.pager",
		"[user][core]\rpager = less":                               "core.pager",
		"[core \"pager\x00\"]\nbare = less":                        "core.pager",
		"[Diff.Word]\ntextConv = cat":                              "diff.word.textconv",
		"[remote.a]\nurl = \"e\"xt:\\\n:sh":                        "remote.a.url",
		"pager = less":                                             "pager",
		"[core\npager = less":                                      "text that ws can't parse",
	} {
		got := strings.Join(RiskySettings(nil, []byte(text), false), ", ")
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestBothSpellingsOfASectionMergeAsOne(t *testing.T) {
	mine := []byte("[color \"diff\"]\n\told = red\n")
	merged, _ := MergeSettings(nil, mine, []byte("[Color.Diff]\n\tnew = green\n"))
	if string(merged) != string(mine)+"\tnew = green\n" {
		t.Errorf("got %q", merged)
	}
	for _, theirs := range []string{
		"[color.diff]\n\told = blue\n",
		"[core] pager = [x]\n",
		"pager = less\n",
		"[user]\n\tname = a\\\nb\n",
		"[color \"diff.old\x00\"]\n\tother = blue\n",
		byteOrderMark + "[user]\n\tname = a\n",
	} {
		merged, ok := MergeSettings(nil, mine, []byte(theirs))
		if ok {
			t.Errorf("%q was merged into %q", theirs, merged)
		}
	}
}
