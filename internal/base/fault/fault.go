// Package fault is the error that reaches a user: what failed, which kind of
// failure it is, and what to do next. The kind decides the exit status.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Code is a kind of failure. It is an error itself, so errors.Is can test it.
type Code string

const (
	Failed   Code = "failed"
	Usage    Code = "usage"
	Conflict Code = "conflict"
	Blocked  Code = "blocked"
	Running  Code = "running"
)

func (c Code) Error() string { return string(c) }

// Error is a failure with a next step.
type Error struct {
	Code Code
	Hint string // what to do next
	err  error
}

// New formats like fmt.Errorf, %w included.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, err: fmt.Errorf(format, args...)}
}

// Next returns e with its hint set.
func (e *Error) Next(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string        { return e.err.Error() }
func (e *Error) Unwrap() error        { return e.err }
func (e *Error) Is(target error) bool { return target == e.Code }

// From gives any error a code, and the usual causes a hint.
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
