//go:build linux

package detached

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/sandbox/terminal"
)

const (
	escape = 0x1b
	bell   = 0x07
	cancel = 0x18 // ends an escape sequence early

	// mostDrawing is how many bytes of drawing are kept for each page.
	mostDrawing     = 64 << 10
	longestSequence = 128
)

// tidy is the output that resets a terminal's modes, even if the terminal is in the middle of an escape sequence.
const tidy = "\x18" +
	"\x1b7\x1b[r\x1b8" + // the scrolling region; resetting it moves the cursor
	"\x1b[?7h\x1b(B" + // wrapping, and the character set
	terminal.ScreenReset

// screen follows a command's output, so that a terminal which has missed that output can be brought to the same state.
// It is no emulator: it keeps the latest text with the sequences that draw, and the last value of each mode. It drops
// everything else, since on a replay the terminal would answer an old query, or set the clipboard again.
type screen struct {
	main, alternate page
	isAlternate     bool
	modes           map[string]string // for each mode, the sequence that last set it

	sequence []byte // an escape sequence that is not complete yet
	inString bool   // within a sequence that has a text of any length, such as a title
}

// page is the main screen or the alternate screen of a terminal.
type page struct {
	drawing  []byte
	keyboard []string // the sequences that have pushed the flags of kitty's keyboard protocol
}

// keptModes are the private modes that replay restores and tidy resets: cursor keys, wrapping, the cursor, the mouse,
// focus and paste.
var keptModes = strings.Fields("1 7 9 25 1000 1002 1003 1004 1005 1006 1015 1016 2004")

// answerTo returns what a terminal would reply to a query, or "" if the sequence is no query that it knows. Some
// programs send these queries as they start, and would hang without a reply while no viewer is attached.
func answerTo(sequence string) string {
	switch sequence {
	case "\x1b[c", "\x1b[0c":
		return "\x1b[?62;22c" // a VT220 with colours
	case "\x1b[5n":
		return "\x1b[0n" // no malfunction
	case "\x1b[6n":
		return "\x1b[1;1R" // the cursor is at the top left
	}
	return ""
}

// feed takes the next output, and returns the replies to any queries in that output.
func (s *screen) feed(output []byte) (answers []byte) {
	for _, b := range output {
		switch {
		case b == escape:
			s.sequence = append(s.sequence[:0], b)
			s.inString = false
		case s.inString:
			s.inString = b != bell && b != cancel
		case len(s.sequence) > 0:
			answers = append(answers, s.extend(b)...)
		case b >= ' ' || b == '\n' || b == '\r' || b == '\t' || b == '\b':
			p := s.page()
			p.drawing = append(p.drawing, b)
		}
	}
	s.main.trim()
	s.alternate.trim()
	return answers
}

func (s *screen) page() *page {
	if s.isAlternate {
		return &s.alternate
	}
	return &s.main
}

// extend adds a byte to the incomplete sequence. If the byte completes a query, extend returns the reply.
func (s *screen) extend(b byte) (answer string) {
	s.sequence = append(s.sequence, b)
	isFirst := len(s.sequence) == 2
	isControl := s.sequence[1] == '['
	switch {
	case b == cancel || len(s.sequence) > longestSequence:
	case isFirst && strings.IndexByte("]PX^_", b) >= 0:
		s.inString = true
	case b < '0', isControl && (isFirst || b < '@'):
		return ""
	case isControl:
		answer = answerTo(string(s.sequence))
		s.control(string(s.sequence))
	default:
		s.plainEscape(string(s.sequence))
	}
	s.sequence = s.sequence[:0]
	return answer
}

// plainEscape follows a sequence that does not start with ESC [.
func (s *screen) plainEscape(sequence string) {
	switch sequence[1] {
	case 'c':
		*s = screen{}
	case '=', '>':
		s.setMode("keypad", sequence)
	case '7', '8', 'D', 'E', 'M', '(':
		s.page().draw(sequence)
	}
}

// control follows a sequence that starts with ESC [.
func (s *screen) control(sequence string) {
	const mostPushes = 16
	p := s.page()
	parameters, final := sequence[2:len(sequence)-1], sequence[len(sequence)-1]
	isPlain := strings.Trim(parameters, "0123456789;:") == ""
	switch {
	case isPlain && strings.IndexByte("@ABCDEFGHJKLMPSTXZ`abdfmrsu", final) >= 0:
		p.draw(sequence)
	case isPlain:
	case parameters[0] == '?' && (final == 'h' || final == 'l'):
		for mode := range strings.SplitSeq(parameters[1:], ";") {
			s.privateMode(mode, final)
		}
	case strings.HasPrefix(parameters, ">4") && final == 'm':
		s.setMode("other keys", sequence)
	case parameters[0] == '>' && final == 'u' && len(p.keyboard) < mostPushes:
		p.keyboard = append(p.keyboard, sequence)
	case parameters[0] == '<' && final == 'u' && len(p.keyboard) > 0:
		p.keyboard = p.keyboard[:len(p.keyboard)-1]
	}
}

func (s *screen) privateMode(mode string, final byte) {
	if mode == "47" || mode == "1047" || mode == "1049" {
		s.isAlternate = final == 'h'
		s.alternate = page{}
	} else if slices.Contains(keptModes, mode) {
		s.setMode(mode, "\x1b[?"+mode+string(final))
	}
}

func (s *screen) setMode(name, sequence string) {
	if s.modes == nil {
		s.modes = map[string]string{}
	}
	s.modes[name] = sequence
}

func (p *page) draw(sequence string) { p.drawing = append(p.drawing, sequence...) }

// trim drops the oldest drawing once there is too much, up to the start of a line if there is one.
func (p *page) trim() {
	if len(p.drawing) <= 2*mostDrawing {
		return
	}
	latest := p.drawing[len(p.drawing)-mostDrawing:]
	latest = latest[bytes.IndexByte(latest, '\n')+1:]
	p.drawing = append(p.drawing[:0], latest...)
}

// replay returns the output that brings a terminal to the screen's state, so that the next output can follow.
func (s *screen) replay() []byte {
	out := s.main.appendTo([]byte(tidy))
	if s.isAlternate {
		out = s.alternate.appendTo(append(out, "\x1b[?1049h\x1b[H"...))
	}
	// Switching one mouse mode off switches all off, so the sequences that end in l come first.
	modes := slices.SortedFunc(maps.Values(s.modes), func(a, b string) int {
		return cmp.Or(cmp.Compare(b[len(b)-1], a[len(a)-1]), cmp.Compare(a, b))
	})
	out = append(out, strings.Join(modes, "")...)
	if s.inString {
		return append(out, "\x1b]999;"...) // the terminal ignores this unassigned sequence, and the text to come
	}
	return append(out, s.sequence...)
}

func (p *page) appendTo(out []byte) []byte {
	return append(append(out, p.drawing...), strings.Join(p.keyboard, "")...)
}
