//go:build linux

package review

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/secrets"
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
		ToolConfigurationNotifications, ToolExecutionNotifications []sarifResult
	}
	Results []sarifResult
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
func (r *Review) FromSARIF(data []byte, rule, dir, blockFrom string) (findings []Finding, _ error) {
	var log struct{ Runs []sarifRun }
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &log); err != nil || log.Runs == nil {
		return nil, fmt.Errorf("its standard output is not a SARIF log: %w", cmp.Or(err, errors.New("it has no runs")))
	}
	rank := func(level string) int { return slices.Index([]string{"note", "warning", "error", "never"}, level) }
	edits := map[*Change][]diff.Edit{}
	for _, run := range log.Runs {
		if reasons, failed := r.sarifFailure(&run, dir); failed {
			return nil, errors.New("its SARIF log says that the scan failed" + reasons)
		}
		rules, levels := run.Tool.Driver.Rules, map[string]string{}
		for _, known := range rules {
			levels[known.ID] = known.DefaultConfiguration.Level
		}
		for _, result := range run.Results {
			if result.Kind != "" && result.Kind != "fail" || len(result.Suppressions) > 0 && result.Suppressions[0].Status != "rejected" {
				continue
			}
			if at := result.RuleIndex; result.RuleID == "" && at != nil && *at >= 0 && *at < len(rules) {
				result.RuleID = rules[*at].ID
			}
			level := cmp.Or(result.Level, levels[result.RuleID], "warning")
			f := Finding{Rule: rule, FromCheck: true, Message: secrets.Mask(strings.TrimSpace(level+" "+result.RuleID) + ": " + strings.Join(strings.Fields(result.Message.Text), " ")),
				Blocking: rank(level) >= rank(cmp.Or(blockFrom, "error"))}
			if path, first, last := run.locate(result, dir); path != "" {
				c := r.find(path)
				if c == nil || !touches(c, edits, first, last) {
					continue
				}
				f.Path, f.Line = r.Name(c.Path), first
			}
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// sarifFailure reports whether a run says that it failed, and its reasons, each after a newline.
func (r *Review) sarifFailure(run *sarifRun, dir string) (reasons string, failed bool) {
	for _, call := range run.Invocations {
		if call.ExecutionSuccessful == nil || *call.ExecutionSuccessful {
			continue
		}
		for _, note := range slices.Concat(call.ToolConfigurationNotifications, call.ToolExecutionNotifications) {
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
	at := result.Locations[0].PhysicalLocation
	artifact := at.ArtifactLocation
	if path = uriPath(artifact.URI); filepath.Clean(path) == "." {
		return "", 0, 0
	}
	for n := 0; n < len(run.OriginalURIBaseIDs) && !filepath.IsAbs(path); n++ { // a base may have a base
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

// touches reports whether c changes any of the lines first to last; 0 is the whole file.
func touches(c *Change, known map[*Change][]diff.Edit, first, last int) bool {
	if _, ok := known[c]; !ok {
		known[c] = nil
		for _, h := range c.Diff(0).Hunks {
			known[c] = append(known[c], h.edits...)
		}
	}
	return first == 0 || slices.ContainsFunc(known[c], func(e diff.Edit) bool { return e.B0 < e.B1 && e.B0 < last && first <= e.B1 })
}
