package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"golang.org/x/term"
)

// say prints a message on standard error. It escapes control codes, so that no file name can control the terminal.
func (c *call) say(format string, args ...any) {
	c.progress.clear()
	c.board.printAbove("ws: " + text.Lines(fmt.Sprintf(format, args...)) + "\n")
}

// object holds the fields of a JSON result that has no type of its own.
type object map[string]any

// encode merges the fields of several values into one JSON object, whose first field is the format's version.
func encode(parts ...any) []byte {
	merged := []byte(`{"version":1`)
	for _, part := range parts {
		var data bytes.Buffer
		encoder := json.NewEncoder(&data)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(part)
		if err != nil || data.Len() <= len("null\n") {
			continue // it has no fields
		}
		fields := data.Bytes()[len("{") : data.Len()-len("}\n")]
		merged = append(merged, ',')
		merged = append(merged, fields...)
	}
	return append(text.JSON(merged), "}\n"...)
}

// report prints parts as JSON if that was asked for, and otherwise calls human.
func (c *call) report(human func(), parts ...any) error {
	c.progress.clear()
	if !c.json {
		human()
		return nil
	}
	_, err := os.Stdout.Write(encode(parts...))
	return c.excuseLostReport(err)
}

// tolerateOutputErrors keeps a full disk or a closed pipe from making a successful change look like a failure.
func (c *call) tolerateOutputErrors() {
	c.changing = true
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // ignoring it would be inherited
}

// excuseLostReport takes the error from writing a report. If the call has changed something, it only warns, and returns
// nil.
func (c *call) excuseLostReport(err error) error {
	if err == nil || !c.changing {
		return err
	}
	c.say("that is done, but its report could not be written: %v", err)
	return nil
}

// reportEvenIfFailed is report for work that has results even when it fails, and returns err. With --json and an error,
// the parts are saved for fail to print, so that there is only one object.
func (c *call) reportEvenIfFailed(err error, human func(), parts ...any) error {
	if err == nil || !c.json {
		if failed := c.report(human, parts...); failed != nil {
			return failed
		}
	}
	c.details = parts
	return err
}

// fail prints an error, as text or as JSON, and writes it to the file of --report too.
func (c *call) fail(problem workspace.Problem) {
	data := encode(append(c.details, object{"error": problem})...)
	if c.flags.Context != nil && c.flags.String("report") != "" {
		_ = os.WriteFile(c.flags.String("report"), data, 0o666) // the message below says what matters
	}
	if c.json && !c.command.ownsOutput {
		os.Stdout.Write(data)
		return
	}
	c.say("%s", problem.Message)
	if problem.Hint != "" {
		c.say("next: %s", problem.Hint)
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// table prints rows in columns.
func table(to io.Writer, rows [][]string) {
	out := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(out, strings.Join(row, "\t"))
	}
	out.Flush()
}

// briefDuration rounds a duration for display.
func briefDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func ago(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return "just now"
	case d < 2*time.Hour:
		return text.Count(int(d.Minutes()), "minute") + " ago"
	case d < 48*time.Hour:
		return text.Count(int(d.Hours()), "hour") + " ago"
	default:
		return text.Count(int(d.Hours()/24), "day") + " ago"
	}
}

// progressLine shows a percentage on the terminal, once some work has taken a second.
type progressLine struct {
	sync.Mutex
	enabled, shown bool
	due            time.Time
}

func (m *progressLine) start() { m.enabled = isTerminal(os.Stderr) }

func (m *progressLine) show(what string, done, total int) {
	if !m.enabled || !m.TryLock() {
		return
	}
	defer m.Unlock()
	now := time.Now()
	if m.due.IsZero() {
		m.due = now.Add(time.Second)
	} else if now.After(m.due) {
		fmt.Fprintf(os.Stderr, "\rws: %s: %d%% of %d\x1b[K", what, 100*done/max(total, 1), total)
		m.due = now.Add(100 * time.Millisecond)
		m.shown = true
	}
}

func (m *progressLine) clear() {
	m.Lock()
	defer m.Unlock()
	if m.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	m.shown = false
	m.due = time.Time{}
}

// ifJSON builds a report only with --json, since a large report takes time and text output does not need it.
func (c *call) ifJSON(report func() any) any {
	if !c.json {
		return nil
	}
	return report()
}

// reportUnless returns err if there is one, and otherwise calls report.
func (c *call) reportUnless(err error, human func(), parts ...any) error {
	if err != nil {
		return err
	}
	return c.report(human, parts...)
}
