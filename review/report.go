package review

import (
	"encoding/base64"
	"unicode/utf8"
)

// Report is a Review in the form that is encoded as JSON.
type Report struct {
	Project  string         `json:"project"`
	Digest   string         `json:"digest"`
	Changes  []ReportChange `json:"changes"`
	Findings []Finding      `json:"findings"`
	Dropped  []Dropped      `json:"dropped,omitempty"`
}

// ReportChange is one listed change in a Report. A name that is not UTF-8 is also given in base64.
type ReportChange struct {
	Path       string `json:"path"`
	PathBase64 string `json:"path_base64,omitempty"`
	Kind       Kind   `json:"kind"`
	From       string `json:"from,omitempty"`
	FromBase64 string `json:"from_base64,omitempty"`
	Scope      Scope  `json:"scope"`
	Conflict   bool   `json:"conflict"`
	Reason     string `json:"reason,omitempty"` // why there is a conflict
	Merged     bool   `json:"merged,omitempty"`
	Steps      []int  `json:"steps,omitempty"`
	Owner      string `json:"owner,omitempty"`  // UID:GID, for a file of the system's
	Folded     bool   `json:"folded,omitempty"` // the path is in a new directory that only the task ignores
}

// Report returns the listed changes and the findings, for encoding as JSON.
func (r *Review) Report() Report {
	report := Report{r.Root, r.Digest(), []ReportChange{}, append([]Finding{}, r.Findings...), r.Dropped()}
	name := func(path string) (string, string) {
		path = r.Name(path)
		if utf8.ValidString(path) {
			return path, ""
		}
		return path, base64.StdEncoding.EncodeToString([]byte(path))
	}
	for _, c := range r.Listed() {
		item := ReportChange{
			Kind:     c.Kind(),
			Scope:    c.Scope,
			Conflict: c.Conflict != "",
			Reason:   c.Conflict,
			Merged:   c.Merged && c.Conflict == "",
			Steps:    c.Steps,
			Folded:   c.Folded(),
		}
		if c.New.Owner.Known {
			item.Owner = c.New.Owner.String()
		}
		item.Path, item.PathBase64 = name(c.Path)
		if c.From != nil {
			item.From, item.FromBase64 = name(c.From.Path)
		}
		report.Changes = append(report.Changes, item)
	}
	return report
}
