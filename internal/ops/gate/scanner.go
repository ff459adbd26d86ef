package gate

import (
	"bytes"
	"fmt"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/review"
)

// maxReport is the size of the largest SARIF log that is read.
const maxReport = 64 << 20

// scannerReport collects a scanner's output. If the output outgrows maxReport, the scanner is stopped and the rest is
// dropped.
type scannerReport struct {
	buffer   bytes.Buffer
	overflow bool
	stop     func() // called when it overflows
}

func (r *scannerReport) Write(p []byte) (int, error) {
	if r.overflow || r.buffer.Len()+len(p) > maxReport {
		r.overflow = true
		r.stop()
		return len(p), nil
	}
	return r.buffer.Write(p)
}

// findings returns the results that are on changed lines.
func (r *scannerReport) findings(
	changes *review.Review, ran *session.Result, check policy.Check, dir string,
) ([]review.Finding, error) {
	if r.overflow {
		return nil, fmt.Errorf("its SARIF log is over %s, which is ws's limit; have it scan only the changed files",
			text.Size(maxReport))
	}
	return changes.FromScanner(r.buffer.Bytes(), review.Scanner{
		Rule:      check.Name,
		Dir:       dir,
		BlockFrom: check.Severity,
		ExitCode:  ran.ExitCode,
		Root:      ran.Root,
	})
}
