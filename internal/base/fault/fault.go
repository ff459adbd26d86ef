// Package fault defines the error that reaches a user: what failed, which kind of failure that is, and what to do next.
// The kind decides the exit status.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Code is a kind of failure. A Code is itself an error, so that errors.Is(err, fault.Usage) tests for a kind.
type Code string

// These are the kinds of failure.
const (
	Failed   Code = "failed"   // any failure that has no kind of its own
	Usage    Code = "usage"    // the command line or the configuration is wrong
	Conflict Code = "conflict" // the change collides with another change
	Blocked  Code = "blocked"  // a finding or a check stopped the operation
	Running  Code = "running"  // a running task or another ws command is in the way
)

// Error returns the name of the code.
func (c Code) Error() string { return string(c) }

// Error is a failure that tells the user what to do next.
type Error struct {
	Code Code
	Hint string // what to do next
	err  error
}

// New returns an Error of the given kind. It formats the message as fmt.Errorf does, %w included.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, err: fmt.Errorf(format, args...)}
}

// Next sets the hint, and returns e so that the call can follow New.
func (e *Error) Next(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// Error returns the message, without the hint.
func (e *Error) Error() string { return e.err.Error() }

// Unwrap returns the formatted error, through which any cause given with %w is reached.
func (e *Error) Unwrap() error { return e.err }

// Is reports whether target is the error's Code.
func (e *Error) Is(target error) bool { return target == e.Code }

// From turns any error into an Error. The code and the hint come from an Error that err wraps, if there is one.
// Otherwise the code is Failed. Common causes, such as a full disk, get a hint if they lack one.
func From(err error) *Error {
	found := &Error{Code: Failed, err: err}
	if inner, ok := errors.AsType[*Error](err); ok {
		found.Code = inner.Code
		found.Hint = inner.Hint
	}
	if found.Hint != "" {
		return found
	}
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		found.Hint = "free some space on that filesystem (ws gc drops old undo data), then try again"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		found.Hint = "make that path writable for your user, then try again"
	case errors.Is(err, syscall.EIO):
		found.Hint = "the disk reported an error; check it, then run ws status"
	case errors.Is(err, context.Canceled):
		found.Hint = "it was interrupted; run it again when you are ready"
	case found.Code == Failed:
		found.Hint = "ws doctor checks this machine and project"
	}
	return found
}
