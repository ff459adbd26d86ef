package review

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/overlay"
)

// windows is a writer that passes on content of any size, a few MiB of whole lines at a time.
type windows struct {
	buffer []byte
	isWide bool // it is UTF-16
	lines  int  // in the windows so far
	visit  func(window string, linesBefore int)
}

const windowSize = 4 << 20

func (w *windows) Write(p []byte) (int, error) {
	if len(w.buffer) == 0 && w.lines == 0 && !overlay.IsText(p) {
		w.isWide = utf16Order(p) != nil
	}
	if w.isWide {
		w.buffer = append(w.buffer, bytes.ReplaceAll(p, []byte{0}, nil)...) // credentials are ASCII
	} else {
		w.buffer = append(w.buffer, p...)
	}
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

// eachSecret calls found for the credentials in a file that is binary, or too large to hold in memory.
func eachSecret(v overlay.Version, found func(kind, secret string, line func() int)) error {
	w := &windows{visit: func(window string, linesBefore int) {
		for _, m := range secrets.Find(window) {
			start := strings.LastIndexByte(window[:m.Start], '\n') + 1
			line, _, _ := strings.Cut(window[start:], "\n")
			if !strings.Contains(line, secrets.Allow) {
				number := func() int { return 1 + linesBefore + strings.Count(window[:start], "\n") }
				found(m.Kind, window[m.Start:m.End], number)
			}
		}
	}}
	_, err := v.WriteTo(w)
	w.flush(len(w.buffer))
	return err
}

// inspectLarge reports the credentials that a large or binary file gains.
func inspectLarge(c *Change, add func(rule string, line int, message string)) error {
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

func secretMessage(kind, secret string) string {
	return fmt.Sprintf("%s (%s…); if it is meant to be here, put %s on the line", kind, secret[:4], secrets.Allow)
}
