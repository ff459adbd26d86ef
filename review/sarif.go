//go:build unix

package review

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/secrets"
)

// sarifRun is the part of a SARIF 2.1.0 run that says what was found where.
type sarifRun struct {
	Tool struct {
		Driver struct {
			Rules []struct {
				ID                   string
				DefaultConfiguration struct{ Level string }
			}
		}
	}
	OriginalURIBaseIDs map[string]sarifArtifact
	Invocations        []struct {
		ExecutionSuccessful                                        *bool
		ToolConfigurationNotifications, ToolExecutionNotifications sarifResults
	}
	Results *sarifResults // nil if the tool did not get as far as looking
}

// maxResults is the most results that one SARIF log may hold.
const maxResults = 100_000

var errTooManyResults = fmt.Errorf(
	"its SARIF log has over %d results, which is ws's limit; have it scan only the changed files", maxResults)

// sarifResults is a list that stops decoding at the limit.
type sarifResults []sarifResult

func (results *sarifResults) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	first, err := decoder.Token()
	if err != nil || first == nil {
		return err
	}
	if first != json.Delim('[') {
		return errors.New("its results are not a list")
	}
	for decoder.More() {
		if len(*results) == maxResults {
			return errTooManyResults
		}
		var result sarifResult
		if err := decoder.Decode(&result); err != nil {
			return err
		}
		*results = append(*results, result)
	}
	return nil
}

type sarifResult struct {
	RuleID, Level, Kind string
	RuleIndex           *int
	Message             struct{ Text string }
	Suppressions        []struct{ Status string }
	Locations           []struct {
		PhysicalLocation struct {
			ArtifactLocation sarifArtifact
			Region           struct{ StartLine, EndLine int }
		}
	}
}

type sarifArtifact struct{ URI, URIBaseID string }

// FromSARIF returns a scanner's results that fall on changed lines, or are about
// no file, as findings of rule. dir is where it ran. Results of level blockFrom
// and above are blocking; the default is "error".
func (r *Review) FromSARIF(data []byte, rule, dir, blockFrom string) ([]Finding, error) {
	return r.FromScanner(data, 0, rule, dir, blockFrom)
}

// FromScanner is FromSARIF for a scanner whose exit status is known. Many fail
// whenever they have results; one that fails without any, or is killed, has not run.
func (r *Review) FromScanner(data []byte, exitCode int, rule, dir, blockFrom string) (findings []Finding, _ error) {
	var log struct{ Runs []sarifRun }
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &log)
	if errors.Is(err, errTooManyResults) {
		return nil, errTooManyResults
	}
	if err != nil || log.Runs == nil {
		return nil, fmt.Errorf("its standard output is not a SARIF log: %w", cmp.Or(err, errors.New("it has no runs")))
	}
	changed := changedLines{}
	total := 0
	for _, run := range log.Runs {
		if reasons, failed := r.sarifFailure(&run, dir); failed {
			return nil, errors.New("its SARIF log says that the scan failed" + reasons)
		}
		if run.Results == nil {
			return nil, errors.New("its SARIF log has a run without results, which means that the scan did not start")
		}
		total += len(*run.Results)
		if total > maxResults {
			return nil, errTooManyResults
		}
		rules := run.Tool.Driver.Rules
		levels := map[string]string{}
		for _, known := range rules {
			levels[known.ID] = known.DefaultConfiguration.Level
		}
		for _, result := range *run.Results {
			if !result.counts() {
				continue
			}
			if at := result.RuleIndex; result.RuleID == "" && at != nil && *at >= 0 && *at < len(rules) {
				result.RuleID = rules[*at].ID
			}
			level := cmp.Or(result.Level, levels[result.RuleID], "warning")
			title := strings.TrimSpace(level + " " + result.RuleID)
			oneLine := strings.Join(strings.Fields(result.Message.Text), " ")
			f := Finding{
				Rule:      rule,
				Message:   secrets.Mask(title + ": " + oneLine),
				Blocking:  levelRank(level) >= levelRank(cmp.Or(blockFrom, "error")),
				FromCheck: true,
			}
			if path, first, last := run.locate(result, dir); path != "" {
				c := r.find(path)
				if c == nil || !changed.touch(c, first, last) {
					continue
				}
				f.Path = r.Name(c.Path)
				f.Line = first
			}
			findings = append(findings, f)
		}
	}
	const killed = 128
	if exitCode != 0 && total == 0 || exitCode > killed {
		return nil, fmt.Errorf("it exited with %d, which its results don't explain", exitCode)
	}
	return findings, nil
}

// counts reports whether a result is a failure that nobody has suppressed.
func (result *sarifResult) counts() bool {
	isFailure := result.Kind == "" || result.Kind == "fail"
	suppressed := len(result.Suppressions) > 0 && result.Suppressions[0].Status != "rejected"
	return isFailure && !suppressed
}

// levelRank orders levels by severity; an unknown one is below all.
func levelRank(level string) int {
	return slices.Index([]string{"note", "warning", "error", "never"}, level)
}

// sarifFailure reports whether a run says that it failed, and its reasons, each after a newline.
// An error among its notifications says so too (SARIF 2.1.0, 3.20.21).
func (r *Review) sarifFailure(run *sarifRun, dir string) (reasons string, failed bool) {
	const mostReasons = 20
	for _, call := range run.Invocations {
		notes := slices.Concat(call.ToolConfigurationNotifications, call.ToolExecutionNotifications)
		if call.ExecutionSuccessful == nil || *call.ExecutionSuccessful {
			notes = slices.DeleteFunc(notes, func(note sarifResult) bool { return note.Level != "error" })
			if len(notes) == 0 {
				continue
			}
		}
		for _, note := range notes[:min(len(notes), mostReasons)] {
			reasons += "\n"
			if path, line, _ := run.locate(note, dir); path != "" {
				reasons += fmt.Sprintf("%s:%d: ", r.Name(path), line)
			}
			reasons += secrets.Mask(note.Message.Text)
		}
		return reasons, true
	}
	return "", false
}

// locate returns the file and lines that a result is about; "" if it names no
// file, as when the code did not compile.
func (run *sarifRun) locate(result sarifResult, dir string) (path string, first, last int) {
	if len(result.Locations) == 0 {
		return "", 0, 0
	}
	const mostBases = 16 // they may form a loop
	at := result.Locations[0].PhysicalLocation
	artifact := at.ArtifactLocation
	path = uriPath(artifact.URI)
	if filepath.Clean(path) == "." {
		return "", 0, 0
	}
	for n := 0; n < min(len(run.OriginalURIBaseIDs), mostBases) && !filepath.IsAbs(path); n++ { // a base may have a base
		artifact = run.OriginalURIBaseIDs[artifact.URIBaseID]
		path = filepath.Join(uriPath(artifact.URI), path)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return filepath.Clean(path), at.Region.StartLine, max(at.Region.StartLine, at.Region.EndLine)
}

func uriPath(uri string) string {
	path := strings.TrimPrefix(strings.TrimPrefix(uri, "file:"), "//")
	if decoded, err := url.PathUnescape(path); err == nil {
		return decoded
	}
	return path
}

// changedLines remembers, for each change, the edits that write lines.
type changedLines map[*Change][]diff.Edit

// touch reports whether c changes any of the lines first to last; 0 is the whole file.
func (known changedLines) touch(c *Change, first, last int) bool {
	edits, found := known[c]
	if !found {
		edits = writtenLines(c.Diff(0))
		known[c] = edits
	}
	at := sort.Search(len(edits), func(i int) bool { return first <= edits[i].B1 })
	return first == 0 || at < len(edits) && edits[at].B0 < last
}

func writtenLines(d *Diff) (edits []diff.Edit) {
	if d.Binary || d.Unavailable != "" {
		return []diff.Edit{{B1: math.MaxInt}} // nothing says that any line is old
	}
	for _, h := range d.Hunks {
		for _, e := range h.edits {
			if e.B0 < e.B1 {
				edits = append(edits, e)
			}
		}
	}
	return edits
}
