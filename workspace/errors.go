package workspace

import (
	"errors"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
)

// The kinds of failure, for errors.Is.
var (
	ErrFailed   error = fault.Failed   // none of the others; only errors that ws has explained match it
	ErrUsage    error = fault.Usage    // a bad argument or configuration
	ErrConflict error = fault.Conflict // the user's edits are in the way, or a digest is stale
	ErrBlocked  error = fault.Blocked  // a check or finding said no
	ErrRunning  error = fault.Running  // a task is running in the workspace
)

// Problem is an error as a person or script wants it.
type Problem struct {
	Code    string `json:"code"` // failed, usage, conflict, blocked or running
	Message string `json:"message"`
	Hint    string `json:"hint"` // what to do next
}

// Explain describes an error from this package.
func Explain(err error) Problem {
	f := fault.From(err)
	p := Problem{string(f.Code), err.Error(), f.Hint}
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
		p.Hint = "the project is untouched; ws audit repair saves a copy of the journal and cuts it at the damage"
	} else if errors.Is(err, journal.ErrNewer) {
		p.Hint = "use that newer version"
	} else if errors.Is(err, overlay.ErrDamaged) {
		p.Hint = pending.DamagedHint
	}
	return p
}

// NewError lets a front end report a failure of its own as this package does. The result
// matches kind, which is one of the Err values, and cause; Explain gives it the hint.
func NewError(kind, cause error, hint string) error {
	code, known := kind.(fault.Code)
	if !known {
		code = fault.Failed
	}
	return fault.New(code, "%w", cause).Next("%s", hint)
}
