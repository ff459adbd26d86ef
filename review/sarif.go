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

// sarifLog is the part of SARIF 2.1.0 that says what was found where.
type sarifLog struct {
	Runs []struct {
		Tool struct {
			Driver struct {
				Rules []struct {
					ID                   string
					DefaultConfiguration struct{ Level string }
				}
			}
		}
		Invocations []struct{ ExecutionSuccessful *bool }
		Results     []struct {
			RuleID, Level, Kind string
			Message             struct{ Text string }
			Suppressions        []struct{ Status string }
			Locations           []struct {
				PhysicalLocation struct {
					ArtifactLocation struct{ URI string }
					Region           struct{ StartLine, EndLine int }
				}
			}
		}
	}
}

// FromSARIF returns a scanner's results that fall on changed lines, as findings
// of rule. dir is where it ran. Results of level blockFrom and above are
// blocking; the default is "error".
func (r *Review) FromSARIF(data []byte, rule, dir, blockFrom string) (findings []Finding, _ error) {
	var log sarifLog
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &log); err != nil || log.Runs == nil {
		return nil, fmt.Errorf("its standard output is not a SARIF log: %w", cmp.Or(err, errors.New("it has no runs")))
	}
	rank := func(level string) int { return slices.Index([]string{"note", "warning", "error", "never"}, level) }
	edits := map[*Change][]diff.Edit{}
	for _, run := range log.Runs {
		for _, call := range run.Invocations {
			if call.ExecutionSuccessful != nil && !*call.ExecutionSuccessful {
				return nil, errors.New("its SARIF log says that the scan failed")
			}
		}
		levels := map[string]string{}
		for _, known := range run.Tool.Driver.Rules {
			levels[known.ID] = known.DefaultConfiguration.Level
		}
		for _, result := range run.Results {
			if result.Kind != "" && result.Kind != "fail" || len(result.Suppressions) > 0 && result.Suppressions[0].Status != "rejected" {
				continue
			}
			level := cmp.Or(result.Level, levels[result.RuleID], "warning")
			f := Finding{Rule: rule, FromCheck: true, Message: secrets.Mask(strings.TrimSpace(level+" "+result.RuleID) + ": " + result.Message.Text),
				Blocking: rank(level) >= rank(cmp.Or(blockFrom, "error"))}
			if len(result.Locations) > 0 {
				at := result.Locations[0].PhysicalLocation
				c := r.find(sarifPath(at.ArtifactLocation.URI, dir))
				if c == nil || !touches(c, edits, at.Region.StartLine, max(at.Region.StartLine, at.Region.EndLine)) {
					continue
				}
				f.Path, f.Line = r.Name(c.Path), at.Region.StartLine
			}
			findings = append(findings, f)
		}
	}
	return findings, nil
}

func sarifPath(uri, dir string) string {
	path := strings.TrimPrefix(strings.TrimPrefix(uri, "file:"), "//")
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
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
