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
	ErrFailed   error = fault.Failed   // any other failure that ws has explained; a raw error does not match
	ErrUsage    error = fault.Usage    // an argument or the configuration is wrong
	ErrConflict error = fault.Conflict // the user's edits are in the way, or a digest is stale
	ErrBlocked  error = fault.Blocked  // a check failed, or a finding blocks the operation
	ErrRunning  error = fault.Running  // a task is running in the workspace
)

// Problem describes an error in a form for showing to a person, or for encoding as JSON.
type Problem struct {
	Code    string `json:"code"` // failed, usage, conflict, blocked or running
	Message string `json:"message"`
	Hint    string `json:"hint"` // what the user can do next; it may be empty
}

// Explain returns the kind, the message and the next step of an error from this package.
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

// NewError lets a front end report its own failure in the way that this package does. kind is one of the Err values.
// The result matches both kind and cause, by errors.Is, and Explain returns hint as its next step.
func NewError(kind, cause error, hint string) error {
	code, known := kind.(fault.Code)
	if !known {
		code = fault.Failed
	}
	return fault.New(code, "%w", cause).Next("%s", hint)
}
