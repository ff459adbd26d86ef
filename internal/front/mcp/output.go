package mcp

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// A result is sent twice, as structure and as text, and must stay within 100 KB.
const (
	mainBudget     = 20 << 10
	errorBudget    = 8 << 10
	maxListed      = 60  // steps, workspaces or groups of files in one result
	argvBudget     = 600 // bytes of each step's command line
	maxSynced      = 100 // paths of each kind
	maxFindings    = 15
	changeOverhead = 60 // the JSON around the names of one change
)

// output collects a stream, with its credentials masked, and keeps an excerpt that fits a budget. It masks whole lines
// and whole key blocks, so it makes no difference how the stream is split into writes.
type output struct {
	mu      sync.Mutex
	pending []byte        // written, but not masked yet
	shown   string        // the masked start of pending, if that is in kept already
	kept    *text.Excerpt // the masked output since the last take
	budget  int           // the size of an excerpt, in bytes
	records bool          // also keep the uncut output, in whole
	whole   []byte        // all output since the last take, up to longestRecord
}

func newOutput(budget int) *output { return &output{kept: text.NewExcerpt(budget), budget: budget} }

func newRecordedOutput(budget int) *output {
	return &output{kept: text.NewExcerpt(budget), budget: budget, records: true}
}

// longestRecord limits the uncut output to the size of the largest file that read_file can read.
const longestRecord = overlay.MaxText

func (o *output) keep(masked string) {
	_, _ = o.kept.Write([]byte(masked))
	if o.records {
		o.whole = append(o.whole, masked[:min(len(masked), longestRecord-len(o.whole))]...)
	}
}

const (
	longestSecret = 16 << 10
	longestLine   = 4 * longestSecret
	secretLead    = 100 // what stands just before a secret may be what marks it as one
)

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, p...)
	cut := bytes.LastIndexByte(o.pending, '\n') + 1
	if len(o.pending)-cut > longestLine {
		cut = len(o.pending) - longestSecret
		for _, m := range secrets.Find(string(o.pending)) {
			splitsIt := m.Start-secretLead < cut && cut < m.End
			if splitsIt && m.End < len(o.pending) {
				cut = m.End
			}
		}
	}
	key := lastKeyStart(o.pending[:cut])
	nearKey := key >= 0 && cut-key < longestSecret
	if nearKey && !hasKeyEnd(o.pending[key:cut]) {
		cut = key
	}
	o.pass(cut)
	return len(p), nil
}

// lastKeyStart returns the index of the last header of a PEM or SSH2 key, or -1 if there is none.
func lastKeyStart(data []byte) int {
	return max(bytes.LastIndex(data, []byte("-----BEGIN")), bytes.LastIndex(data, []byte("---- BEGIN")))
}

func hasKeyEnd(data []byte) bool {
	return bytes.Contains(data, []byte("-----END")) || bytes.Contains(data, []byte("---- END"))
}

// pass masks the first n pending bytes, and moves them to kept.
func (o *output) pass(n int) {
	masked := secrets.Mask(string(o.pending[:n]))
	o.pending = append(o.pending[:0], o.pending[n:]...)
	if rest, isShown := strings.CutPrefix(o.shown, masked); isShown {
		o.shown = rest
		return
	}
	o.keep(strings.TrimPrefix(masked, o.shown))
	o.shown = ""
}

// shortestHeldWord is the length from which the last word of an unfinished line may be the first half of a credential.
const shortestHeldWord = 12

// passUnfinished shows a line that has no end yet, such as a prompt. The line also stays pending, since its text may be
// what marks the rest of the line as a credential.
func (o *output) passUnfinished() {
	line := string(o.pending)
	if lastKeyStart(o.pending) >= 0 {
		return
	}
	lastWord := strings.LastIndexAny(line, " \t\r") + 1
	if len(line)-lastWord >= shortestHeldWord {
		line = line[:lastWord]
	}
	if masked := secrets.Mask(line); !strings.HasPrefix(o.shown, masked) {
		o.keep(strings.TrimPrefix(masked, o.shown))
		o.shown = masked
	}
}

// take returns the output since the last call. ended says that nothing more will be written.
func (o *output) take(ended bool) (kept string, truncated bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.excerpt(ended)
}

// takeWhole is take for an output that records. whole is the uncut output, or nil if nothing was cut.
func (o *output) takeWhole(ended bool) (kept string, whole []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	kept, truncated := o.excerpt(ended)
	if truncated {
		whole = o.whole
	}
	o.whole = nil
	return kept, whole
}

func (o *output) excerpt(ended bool) (kept string, truncated bool) {
	if ended {
		o.pass(len(o.pending))
	} else {
		o.passUnfinished()
	}
	kept, truncated = o.kept.Take()
	// Binary output grows several times over in JSON.
	limit := o.budget
	for encodedSize(kept) > o.budget*5/4 {
		truncated = true
		limit /= 2
		shorter := text.NewExcerpt(limit)
		_, _ = shorter.Write([]byte(kept))
		kept, _ = shorter.Take()
	}
	return strings.ToValidUTF8(kept, "\ufffd"), truncated
}

func encodedSize(s string) int {
	data, _ := json.Marshal(s)
	return len(data)
}

// bounded cuts a report down to fit a result, and says how many changes it left out. Conflicts and changes to the
// project's own files are kept first.
func bounded(report review.Report) (_ review.Report, omitted int) {
	var first, rest []review.ReportChange
	for _, c := range report.Changes {
		if c.Conflict || c.Scope == review.Project {
			first = append(first, c)
		} else {
			rest = append(rest, c)
		}
	}
	total := len(report.Changes)
	budget := errorBudget
	report.Changes = []review.ReportChange{}
	for _, c := range append(first, rest...) {
		budget -= encodedSize(c.Path+c.From+c.PathBase64+c.Reason) + changeOverhead
		if budget >= 0 {
			report.Changes = append(report.Changes, c)
		}
	}
	report.Findings = report.Findings[:min(len(report.Findings), maxFindings)]
	return report, total - len(report.Changes)
}
