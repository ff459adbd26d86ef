package review

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
)

// token is made up. It is in two parts so that no scanner finds it in this file.
const token = "ghp_" + "0123456789abcdefghijABCDEFGHIJ012345"

func file(content string) overlay.Version { return overlay.WithData(0o644, []byte(content)) }

func link(target string) overlay.Version {
	return overlay.Version{Mode: fsx.Link | 0o777, Link: target}
}

func wide(order unicode.Endianness, mark unicode.BOMPolicy, text string) overlay.Version {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return file(encoded)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reviewOf writes a project's real files, and returns the classified review of entries, whose paths are relative.
func reviewOf(t *testing.T, real map[string]string, entries ...overlay.Entry) *Review {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, content := range real {
		path := root + "/" + name
		must(t, errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chmod(path, 0o644)))
	}
	for i, e := range entries {
		entries[i].Path = root + "/" + e.Path
		if content, exists := real[e.Path]; exists {
			entries[i].Before = file(content)
		}
	}
	overlay.Sort(entries)
	r, err := Make(t.Context(), entries, plan.Options{Root: root, Home: root})
	must(t, err)
	r.Classify(t.Context())
	return r
}

// findings returns the rule and line of each finding, with a ! if the finding blocks.
func findings(t *testing.T, r *Review, rules Rules) string {
	r.Inspect(t.Context(), rules)
	var all []string
	for _, f := range r.Findings {
		all = append(all, fmt.Sprint(f.Rule, ":", f.Line, map[bool]string{true: "!"}[f.Blocking]))
	}
	return strings.Join(all, " ")
}

func TestFindingsOfOneFile(t *testing.T) {
	const little, big = unicode.LittleEndian, unicode.BigEndian
	const marked, unmarked = unicode.UseBOM, unicode.IgnoreBOM
	spoiled := file("written")
	spoiled.Source = fsx.Source{Rel: t.TempDir() + "/lost"}
	for _, c := range []struct {
		name, path, old string
		new             overlay.Version
		want            string
	}{
		{"plain text", "a", "old\n", file("new\n"), ""},
		{"a new token", "a", "", file("one\n" + token + "\n"), "secret:2!"},
		{"an old token", "a", token + "\n", file(token + "\nmore\n"), ""},
		{"an allowed token", "a", "", file(token + " # " + secrets.Allow), ""},
		{"a token between NULs", "a", "", file("\nx\x00" + token + "\x00y"), "secret:0!"},
		{"an old token in a binary", "a", "\x00" + token + "\x00x", file("\x00" + token + "\x00y"), ""},
		{"UTF-16LE", "a", "", wide(little, marked, "one\n"+token), "secret:2!"},
		{"UTF-16BE", "a", "", wide(big, marked, "one\n"+token), "secret:2!"},
		{"unmarked UTF-16LE", "a", "", wide(little, unmarked, "one\n字"+token+"字"), "secret:2!"},
		{"unmarked UTF-16BE", "a", "", wide(big, unmarked, "one\n字"+token), "secret:2!"},
		{"a direction override", "a", "", file("one\nx\u202ey\n"), "hidden-text:2"},
		{"an override in UTF-16", "a", "", wide(little, marked, "x\u202ey\n"), "hidden-text:1"},
		{"an old override", "a", "x\u202ey\n", file("x\u202ey\nmore\n"), ""},
		{"a mark and a joiner", "a", "", file("\ufeff👩\u200d💻\n"), ""},
		{"a protected path", "locked", "old", overlay.Version{}, "protected:0"},
		{"setuid", "a", "x", overlay.WithData(0o4755, []byte("x")), "setuid:0"},
		{"merely executable", "a", "x", overlay.WithData(0o755, []byte("x")), ""},
		{".envrc", ".envrc", "", file("x"), "auto-run:0"},
		{"a longer name", "my.envrc", "", file("x"), ""},
		{"an install script", "package.json", "{}", file(`{"scripts":{"postinstall":"x"}}`), "auto-run:0"},
		{"a test script", "package.json", "{}", file(`{"scripts":{"test":"x"}}`), ""},
		{"a link out", "a", "", link("../elsewhere"), "link-escape:0"},
		{"a link within", "a", "", link("d/../b"), ""},
		{"a hook", ".git/hooks/pre-commit", "", file("x"), "git-exec:0"},
		{"a sample hook", ".git/hooks/pre-commit.sample", "", file("x"), ""},
		{"a setting that runs", ".git/config", "", file("[core]\npager = x\n"), "git-exec:0"},
		{"a harmless setting", ".git/config", "", file("[user]\nname = x\n"), ""},
		{"lost content", "a", "", spoiled, "damaged:0!"},
	} {
		t.Run(c.name, func(t *testing.T) {
			real := map[string]string{}
			if c.old != "" {
				real[c.path] = c.old
			}
			r := reviewOf(t, real, overlay.Entry{Path: c.path, After: c.new})
			rules := Rules{Blocking: []string{"secret"}, Protected: func(name string) bool { return name == "locked" }}
			if got := findings(t, r, rules); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestMassDelete(t *testing.T) {
	for _, c := range []struct {
		deleted, of int
		want        string
	}{{6, 10, "mass-delete:0"}, {6, 12, ""}, {9, 9, ""}, {101, 210, "mass-delete:0"}} {
		real := map[string]string{}
		var entries []overlay.Entry
		for i := range c.of {
			real[fmt.Sprint(i)] = "x"
			entries = append(entries, overlay.Entry{Path: fmt.Sprint(i)})
		}
		if got := findings(t, reviewOf(t, real, entries[:c.deleted]...), Rules{}); got != c.want {
			t.Errorf("deleting %d files of %d: got %q, want %q", c.deleted, c.of, got, c.want)
		}
	}
}

func TestRulesThatAlwaysBlock(t *testing.T) {
	for want, provoke := range map[string]func(*Review){
		"damaged:0!":   func(r *Review) { r.Changes[0].Damaged = true },
		"unchecked:0!": func(r *Review) { r.MergeRulesError = errors.New("git failed") },
		"in-use:0!":    func(r *Review) { keepOpen(t, r.Root+"/a", os.O_WRONLY) },
		"":             func(r *Review) { keepOpen(t, r.Root+"/a", os.O_RDONLY) },
	} {
		r := reviewOf(t, map[string]string{"a": "old"}, overlay.Entry{Path: "a", After: file("new")})
		provoke(r)
		if got := findings(t, r, Rules{}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func keepOpen(t *testing.T, path string, flag int) {
	f, err := os.OpenFile(path, flag, 0)
	must(t, err)
	t.Cleanup(func() { f.Close() })
}

func TestATokenAcrossTheEndOfAWindow(t *testing.T) {
	const lines = (windowSize - 10) / 2
	var got []int
	v := wide(unicode.LittleEndian, unicode.IgnoreBOM, strings.Repeat("x\n", lines)+token+"\n")
	must(t, eachSecret(v, func(_, _ string, line func() int) { got = append(got, line()) }))
	if len(got) != 1 || got[0] != lines+1 {
		t.Errorf("found on lines %v, want %d", got, lines+1)
	}
}
