// Package sarif reads what a scanner found, from a log in SARIF 2.1.0.
//
// The format has several ways to say most things. A result's level may come from the result, from its rule or from an
// override. Its file may be a path, a URI relative to a chain of base URIs, or an index into a list. Read resolves all
// of these, and fails if the log says that the scan failed.
package sarif

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Result is one problem that the scanner found, and that nobody has suppressed.
type Result struct {
	Rule, Level, Message string
	Places               []Place // empty if the result is about no file
}

// Place is a range of lines in a file. First is 0 if the place is the whole file.
type Place struct {
	Path        string // absolute or relative, as the scanner gave it
	First, Last int
}

// Log is the content of a SARIF log.
type Log struct {
	Results []Result
	Total   int // the number of results, including those that passed or were suppressed
}

// maxResults is the most results that one log may hold.
const maxResults = 100_000

var errTooManyResults = fmt.Errorf(
	"its SARIF log has over %d results, which is ws's limit; have it scan only the changed files", maxResults)

// Read parses a SARIF log, and returns the results of all its runs. Its errors start with "its", and are meant to
// follow the name of the scanner.
func Read(data []byte) (log Log, _ error) {
	var stored struct{ Runs []run }
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &stored)
	if errors.Is(err, errTooManyResults) {
		return log, errTooManyResults
	}
	if err != nil || stored.Runs == nil {
		return log, fmt.Errorf("its standard output is not a SARIF log: %w", cmp.Or(err, errors.New("it has no runs")))
	}
	for _, r := range stored.Runs {
		if err := r.failure(); err != nil {
			return log, err
		}
		log.Total += len(*r.Results)
		if log.Total > maxResults {
			return log, errTooManyResults
		}
		rules := r.indexRules()
		for _, found := range *r.Results {
			if found.counts() {
				id, level := rules.resolve(found)
				log.Results = append(log.Results, Result{id, level, found.Message.String(), r.places(found)})
			}
		}
	}
	return log, nil
}

type run struct {
	Tool struct {
		Driver     component
		Extensions []component
	}
	OriginalURIBaseIDs map[string]artifactLocation
	Artifacts          []struct{ Location artifactLocation }
	Invocations        []invocation
	Results            *results // nil if the tool did not get as far as looking
}

type invocation struct {
	ExecutionSuccessful                                        *bool
	ToolConfigurationNotifications, ToolExecutionNotifications results
	RuleConfigurationOverrides                                 []struct {
		Descriptor    reference
		Configuration struct{ Level string }
	}
}

// result is a result as SARIF stores it. A notification has the same fields, and is decoded into this type too.
type result struct {
	RuleID, Level, Kind, BaselineState string
	RuleIndex                          *int
	Rule                               reference
	Message                            message
	Suppressions                       []struct{ Status string }
	Locations                          []struct{ PhysicalLocation physicalLocation }
}

type message struct{ Text, Markdown, ID string }

func (m message) String() string {
	return strings.Join(strings.Fields(cmp.Or(m.Text, m.Markdown, m.ID)), " ")
}

// results is a list whose decoding fails at maxResults, before a huge log can use up memory.
type results []result

func (list *results) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	first, err := decoder.Token()
	if err != nil || first == nil {
		return err
	}
	if first != json.Delim('[') {
		return errors.New("its results are not a list")
	}
	for decoder.More() {
		if len(*list) == maxResults {
			return errTooManyResults
		}
		var next result
		if err := decoder.Decode(&next); err != nil {
			return err
		}
		*list = append(*list, next)
	}
	return nil
}

func (r result) counts() bool {
	isFailure := (r.Kind == "" || r.Kind == "fail") && r.BaselineState != "absent"
	suppressed := len(r.Suppressions) > 0
	for _, s := range r.Suppressions {
		suppressed = suppressed && s.Status != "rejected" && s.Status != "underReview"
	}
	return isFailure && !suppressed
}

// failure returns the reason why a run did not finish, or nil. A notification with the level "error" also means that
// the run failed (section 3.20.21 of the standard).
func (r run) failure() error {
	const mostReasons = 20
	for _, call := range r.Invocations {
		notes := slices.Concat(call.ToolConfigurationNotifications, call.ToolExecutionNotifications)
		if call.ExecutionSuccessful == nil || *call.ExecutionSuccessful {
			notes = slices.DeleteFunc(notes, func(note result) bool { return note.Level != "error" })
			if len(notes) == 0 {
				continue
			}
		}
		reasons := ""
		for _, note := range notes[:min(len(notes), mostReasons)] {
			reasons += "\n"
			if places := r.places(note); len(places) > 0 {
				reasons += fmt.Sprintf("%s:%d: ", places[0].Path, places[0].First)
			}
			reasons += note.Message.String()
		}
		return errors.New("its SARIF log says that the scan failed" + reasons)
	}
	if r.Results == nil {
		return errors.New("its SARIF log has a run without results, which means that the scan did not start")
	}
	return nil
}
