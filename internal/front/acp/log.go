package acp

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/text"
)

// agentLog passes on the agent's standard error, which editors show in a log. Each line gets a prefix, so that the line
// is no message even to an editor that reads both streams as one.
type agentLog struct {
	to io.Writer

	mu   sync.Mutex
	tail []byte // the end of what was written
}

func (l *agentLog) Write(data []byte) (int, error) {
	const kept = 1000
	l.mu.Lock()
	l.tail = append(l.tail, data...)
	l.tail = bytes.Clone(l.tail[max(len(l.tail)-kept, 0):])
	l.mu.Unlock()
	for line := range strings.Lines(string(data)) {
		fmt.Fprintln(l.to, "agent:", text.Line(strings.TrimRight(line, "\r\n")))
	}
	return len(data), nil
}

// lastWords returns the end of the log as a clause for an error, or "" if the log is empty.
func (l *agentLog) lastWords() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(bytes.TrimSpace(l.tail)) == 0 {
		return ""
	}
	return "; it last printed:\n" + text.Lines(string(bytes.TrimSpace(l.tail)))
}
