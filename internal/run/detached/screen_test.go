//go:build linux

package detached

import (
	"bytes"
	"strings"
	"testing"
)

func TestReplay(t *testing.T) {
	for _, c := range []struct{ name, output, replay, answers string }{
		{"text and colours", "a\x1b[1;31mb\r\n", "a\x1b[1;31mb\r\n", ""},
		{"questions", "a\x1b[6n\x1b[c\x1b[?u\x1b[18tb", "ab", "\x1b[1;1R\x1b[?62;22c"},
		{"clipboard and bell", "a\x1b]52;c;eA==\x07b\x07\x1bP+q\x1b\\c", "abc", ""},
		{"the last value of a mode", "\x1b[?25;1002h\x1b[?1003l\x1b[?25l", "\x1b[?1003l\x1b[?25l\x1b[?1002h", ""},
		{"alternate screen", "a\x1b[?1049hb\x1b[>1u", "a\x1b[?1049h\x1b[Hb\x1b[>1u", ""},
		{"back from it", "a\x1b[?1049hb\x1b[>1u\x1b[?1049lc", "ac", ""},
		{"popped keyboard", "\x1b[>1u\x1b[<u", "", ""},
		{"half a sequence", "a\x1b[3", "a\x1b[3", ""},
		{"reset", "a\x1b[?25l\x1bcb", "b", ""},
	} {
		var s screen
		var answers []byte
		for _, b := range []byte(c.output) {
			answers = append(answers, s.feed([]byte{b})...)
		}
		if replay := strings.TrimPrefix(string(s.replay()), tidy); replay != c.replay || string(answers) != c.answers {
			t.Errorf("%s: replay %q and answers %q, want %q and %q", c.name, replay, answers, c.replay, c.answers)
		}
	}
}

func TestAViewerThatReadsNothingSkipsAhead(t *testing.T) {
	h := &Holder{}
	v := &viewer{end: &End{}}
	for _, filler := range []string{"line\n", "\x1b[>1u", "\x1b[1;", "\x1b]0;"} {
		output := bytes.Repeat([]byte(filler), 8<<10)
		for range 20 {
			h.screen.feed(output)
			v.queue(output)
			if len(v.backlog) > longestBacklog || len(h.screen.replay()) > 3*mostDrawing {
				t.Fatalf("%q: a backlog of %d bytes, a replay of %d", filler, len(v.backlog), len(h.screen.replay()))
			}
		}
	}
	if m := h.next(v); !bytes.HasPrefix(m.Data, []byte(tidy+"line\n")) {
		t.Errorf("the viewer gets %.300q, and not the screen", m.Data)
	}
}
