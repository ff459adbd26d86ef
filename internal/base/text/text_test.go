package text

import (
	"encoding/json"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var awkward = []string{
	"",
	"plain",
	"a b",
	"it's",
	"\x00lead",
	"\xff\xfe",
	"\x1b[2J",
	"line\nbreak",
	"\u202egnp.exe",
	"é\u0085",
	`"\`,
}

func fuzzAwkward(f *testing.F) {
	for _, s := range awkward {
		f.Add(s)
	}
}

func FuzzRawSurvivesJSON(f *testing.F) {
	fuzzAwkward(f)
	f.Fuzz(func(t *testing.T, s string) {
		encoded, err := json.Marshal(Raw(s))
		var got Raw
		if err == nil {
			err = json.Unmarshal(JSON(encoded), &got)
		}
		if err != nil || string(got) != s {
			t.Errorf("%q came back as %q, %v", s, got, err)
		}
	})
}

func FuzzNothingReachesTheTerminal(f *testing.F) {
	fuzzAwkward(f)
	f.Fuzz(func(t *testing.T, s string) {
		for _, shown := range []string{Line(s), Path(s), Command(s)} {
			acts := strings.ContainsFunc(shown, func(r rune) bool {
				return r != '\t' && unicode.IsControl(r) || Invisible(r)
			})
			if acts || !utf8.ValidString(shown) {
				t.Errorf("%q is shown as %q", s, shown)
			}
		}
	})
}

func TestAShellReadsEachWordBack(t *testing.T) {
	words := slices.DeleteFunc(slices.Clone(awkward), func(s string) bool { return strings.Contains(s, "\x00") })
	words = append(words, "$HOME", "*", "`id`", "a;b", "~")
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+Script(words)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestPathsAreQuotedAsGitDoes(t *testing.T) {
	for name, want := range map[string]string{"a b/é": "a b/é", "a\tb": `"a\tb"`, "\xff": `"\377"`, `"`: `"\""`} {
		if got := Path(name); got != want {
			t.Errorf("%q is %s, want %s", name, got, want)
		}
	}
}

func TestAnExcerptKeepsBothEnds(t *testing.T) {
	excerpt := NewExcerpt(8)
	for _, piece := range []string{"ab", "cdef", strings.Repeat(".", 100), "wxy", "z"} {
		io.WriteString(excerpt, piece)
	}
	kept, cut := excerpt.Take()
	if !cut || kept != "abcd\n[… 102 bytes left out …]\nwxyz" {
		t.Errorf("got %q", kept)
	}
	io.WriteString(excerpt, "short")
	kept, cut = excerpt.Take()
	if cut || kept != "short" {
		t.Errorf("then got %q", kept)
	}
}

func TestQuantities(t *testing.T) {
	got := []string{
		Count(1, "entry"),
		Count(2, "entry"),
		Count(0, "file"),
		Count(4, "day"),
		Size(1023),
		Size(1536),
		Size(5 << 30),
		Some([]string{"a", "b", "c"}, 2),
	}
	want := []string{"1 entry", "2 entries", "0 files", "4 days", "1023 B", "1.5 KiB", "5 GiB", "a, b and 1 more"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
