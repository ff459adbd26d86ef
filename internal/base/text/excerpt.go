package text

import (
	"fmt"
	"sync"
)

// Excerpt is a writer that keeps only the start and the end of any amount of output. It is safe for concurrent use.
type Excerpt struct {
	mu         sync.Mutex
	half       int
	head, tail []byte
	total      int64
}

// NewExcerpt returns an Excerpt that keeps about limit bytes.
func NewExcerpt(limit int) *Excerpt { return &Excerpt{half: limit / 2} }

// Write implements io.Writer. It never fails.
func (e *Excerpt) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.total += int64(len(p))
	room := min(e.half-len(e.head), len(p))
	e.head = append(e.head, p[:room]...)
	e.tail = append(e.tail, p[room:]...)
	if len(e.tail) > 4*e.half {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-e.half:]...)
	}
	return len(p), nil
}

// Take returns the output that was kept, with a note in place of any that was left out, and empties the Excerpt.
func (e *Excerpt) Take() (kept string, truncated bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	tail := e.tail[max(len(e.tail)-e.half, 0):]
	gap := ""
	if missing := e.total - int64(len(e.head)+len(tail)); missing > 0 {
		gap = fmt.Sprintf("\n[… %d bytes left out …]\n", missing)
	}
	kept = string(e.head) + gap + string(tail)
	e.head = nil
	e.tail = nil
	e.total = 0
	return kept, gap != ""
}
