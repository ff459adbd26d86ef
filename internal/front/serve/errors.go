package serve

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/creachadair/jrpc2"
	"github.com/ws/ws/workspace"
)

// failedCall is the JSON-RPC code of every error that comes from ws, and not from the protocol.
const failedCall jrpc2.Code = -32000

// Failure is the data of an error that has the code failedCall.
type Failure struct {
	// Code is failed, usage, conflict, blocked, running, not-found or cancelled.
	Code    string                   `json:"code"`
	Hint    string                   `json:"hint"`
	Paths   []Bytes                  `json:"paths"` // those in conflict, or with a blocking finding
	Outcome *workspace.OutcomeReport `json:"outcome,omitempty"`
}

// refusal is the error of an apply or an undo, together with the outcome that says why it was stopped.
type refusal struct {
	error
	outcome *workspace.Outcome
}

func (r refusal) Unwrap() error { return r.error }

// asReply converts a method's error to a JSON-RPC error, whose data is a Failure.
func asReply(err error) error {
	if _, isOfProtocol := err.(*jrpc2.Error); err == nil || isOfProtocol {
		return err
	}
	problem := workspace.Explain(err)
	failure := Failure{Code: problem.Code, Hint: problem.Hint, Paths: []Bytes{}}
	if errors.Is(err, context.Canceled) {
		failure.Code = "cancelled"
	} else if _, isMissing := errors.AsType[missingFile](err); isMissing {
		failure.Code = "not-found"
	}
	if r, isRefusal := errors.AsType[refusal](err); isRefusal && r.outcome != nil && r.outcome.Review != nil {
		failure.Paths = pathsInTheWay(r)
		failure.Outcome = new(r.outcome.Report())
	}
	return jrpc2.Errorf(failedCall, "%s", problem.Message).WithData(failure)
}

// pathsInTheWay returns the paths that are in conflict, or else those that have a blocking finding.
func pathsInTheWay(r refusal) []Bytes {
	paths := []Bytes{}
	if errors.Is(r, workspace.ErrConflict) {
		for _, change := range r.outcome.Conflicts() {
			paths = append(paths, Bytes(r.outcome.Name(change.Path)))
		}
		return paths
	}
	for _, finding := range r.outcome.Findings {
		if finding.Blocking && finding.Path != "" {
			paths = append(paths, Bytes(finding.Path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// missingFile is the error for a file that the client has named, and that does not exist.
type missingFile struct{ error }

func (m missingFile) Unwrap() error { return m.error }

// ofFile gives the error of a method that acts on one file the code "not-found", if a file was missing.
func ofFile(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return missingFile{err}
	}
	return err
}
