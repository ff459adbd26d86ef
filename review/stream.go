package review

import (
	"bytes"
	"cmp"
	"io"
	"strings"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/overlay"
)

// windows is a writer that passes content of any size to visit, a few MiB at a time. It cuts the content only where no
// token can be.
type windows struct {
	buffer []byte
	lines  int // the number of lines in the windows so far
	visit  func(window string, linesBefore int)
}

const windowSize = 4 << 20

func (w *windows) Write(p []byte) (int, error) {
	w.buffer = append(w.buffer, p...)
	if len(w.buffer) >= windowSize {
		end := bytes.LastIndexAny(w.buffer, "\n ,\x00") + 1 // no token holds one of these
		w.flush(cmp.Or(end, len(w.buffer)))
	}
	return len(p), nil
}

func (w *windows) flush(end int) {
	window := string(w.buffer[:end])
	w.visit(window, w.lines)
	w.lines += strings.Count(window, "\n")
	w.buffer = append(w.buffer[:0], w.buffer[end:]...)
}

// wideASCII is a writer that reads any content as two-byte units, and passes on the units that are below 256, as one
// byte each. A run of other units becomes one NUL. Credentials are ASCII, so this exposes a credential in UTF-16
// with no need to know whether the content is UTF-16. Merely dropping the NULs would join a token to the bytes of a
// neighbouring character, and the patterns, which look for the start of a word, would miss the token.
type wideASCII struct {
	windows
	low  int // which byte of a unit is the low one: 0 for little-endian, 1 for big-endian
	unit [2]byte
	next int  // which byte of unit is read next
	last byte // the byte that was passed on last
}

func (w *wideASCII) Write(p []byte) (int, error) {
	for _, b := range p {
		w.unit[w.next] = b
		if w.next ^= 1; w.next == 1 {
			continue
		}
		char := w.unit[w.low]
		if w.unit[1-w.low] != 0 {
			char = 0
		}
		if char != 0 || w.last != 0 {
			w.buffer = append(w.buffer, char)
		}
		w.last = char
	}
	_, err := w.windows.Write(nil) // flushes a full window
	return len(p), err
}

// eachSecret calls found for each credential in a file that is binary, or too large to hold in memory. It searches
// the bytes as they are, and as UTF-16 of both byte orders. line returns 0 for a credential among binary bytes.
func eachSecret(v overlay.Version, found func(kind, secret string, line func() int)) error {
	search := func(hasLines bool) windows {
		return windows{visit: func(window string, linesBefore int) {
			for _, m := range secrets.Find(window) {
				start := strings.LastIndexByte(window[:m.Start], '\n') + 1
				if line, _, _ := strings.Cut(window[start:], "\n"); strings.Contains(line, secrets.Allow) {
					continue
				}
				found(m.Kind, window[m.Start:m.End], func() int {
					if !hasLines {
						return 0
					}
					return 1 + linesBefore + strings.Count(window[:start], "\n")
				})
			}
		}}
	}
	raw := search(v.Size > overlay.MaxText) // a large file may be text
	little, big := wideASCII{windows: search(true)}, wideASCII{windows: search(true), low: 1}
	_, err := v.WriteTo(io.MultiWriter(&raw, &little, &big))
	for _, w := range []*windows{&raw, &little.windows, &big.windows} {
		w.flush(len(w.buffer))
	}
	return err
}

// inspectStream reports the credentials that a large or binary file gains, without holding the file in memory.
func inspectStream(c *Change, add addFinding) error {
	const most = 20
	known := map[string]bool{}
	reported := 0
	// If the old content can't be read, all count as new.
	_ = eachSecret(c.Before(), func(_, secret string, _ func() int) { known[strings.Clone(secret)] = true })
	return eachSecret(c.New, func(kind, secret string, line func() int) {
		if !known[secret] && reported < most {
			reported++
			add("secret", line(), secretMessage(kind, secret))
		}
	})
}
