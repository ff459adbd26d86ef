package workspace

import (
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/review"
)

// StatusReport is the form of a Status that is encoded as JSON.
type StatusReport struct {
	review.Report
	Workspace string  `json:"workspace"`
	Step      int     `json:"step"`
	Running   bool    `json:"running"`
	Base      *Base   `json:"base"`
	Origin    *Origin `json:"origin,omitempty"`
	Still     string  `json:"still,omitempty"`
	Branch    *Branch `json:"branch,omitempty"`
}

// Report returns the status as ws status --json prints it.
func (s *Status) Report() StatusReport {
	return StatusReport{s.Review.Report(), s.Workspace, s.Step, s.Running, s.Base, s.Origin, s.Still, s.Branch}
}

// OutcomeReport is the form of an Outcome that is encoded as JSON.
type OutcomeReport struct {
	review.Report
	Workspace string        `json:"workspace"`
	Checks    []CheckResult `json:"checks"`
	Pending   int           `json:"pending"`

	PendingOutside int          `json:"pending_outside,omitempty"`
	Caches         *CachesAdded `json:"caches,omitempty"`
	NeededCaches   []string     `json:"needed_caches,omitempty"`
}

// Report returns the outcome as ws apply --json prints it.
func (o *Outcome) Report() OutcomeReport {
	return OutcomeReport{
		Report:         o.Review.Report(),
		Workspace:      o.Workspace,
		Checks:         append([]CheckResult{}, o.Checks...),
		Pending:        o.Pending,
		PendingOutside: o.PendingOutside,
		Caches:         o.Caches,
		NeededCaches:   o.NeededCaches,
	}
}

// Explain returns a sentence that says why ws stopped the command, or "" if ws did not stop it.
func (r *Result) Explain() string {
	switch r.Stopped {
	case "":
		return ""
	case sandbox.StopTimeout:
		return "the command hit its time limit (--timeout)"
	case sandbox.StopMemory:
		return "the command hit its memory limit (--memory)"
	case sandbox.StopTasks:
		return "the command hit its limit on processes and tasks (--pids)"
	case sandbox.StopDisk:
		return "the command hit its limit on disk space written (--disk)"
	case policy.KillOnHost:
		return "the command was stopped for contacting a blocked host (kill_on)"
	case policy.KillOnPath:
		return "the command was stopped for changing a protected path (kill_on)"
	}
	return "the command was " + r.Stopped
}

// ExplainConflicts returns a sentence that names the files in which the command did not see the user's edits, or "" if
// there were none or the command has settled them all.
func (r *Result) ExplainConflicts() string {
	if len(r.unsettled) == 0 {
		return ""
	}
	return text.Count(len(r.unsettled), "conflict") + " with the real project, " +
		"where the command saw the workspace's version: " +
		text.Some(convert(r.unsettled, text.Path), 5)
}
