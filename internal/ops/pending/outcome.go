package pending

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/review"
)

// Outcome reports what an apply, an undo or the gate did, or would have done. Its Review has the changes and findings.
type Outcome struct {
	*review.Review
	Workspace string
	Checks    []CheckResult
	Pending   int // changes that are left in the workspace

	// Only Apply sets the remaining fields, which workspace.Outcome explains.
	PendingOutside int
	Applied        bool
	Caches         *CachesAdded
	NeededCaches   []string
	LeftOut        []string
}

// CheckResult is the result of one configured check.
type CheckResult struct {
	Name     string
	OK       bool
	Skipped  bool // no changed file matched
	ExitCode int
	Duration time.Duration
	Output   string
	Findings []review.Finding // only a scanner, which is a check that prints SARIF, has any
}

// AddChecks stores the results of the checks in the outcome, and adds the checks' findings to the outcome's.
func (o *Outcome) AddChecks(results []CheckResult) {
	o.Checks = results
	for _, result := range results {
		o.Findings = append(o.Findings, result.Findings...)
	}
}

// CheckAllowed validates the names given to --allow. Each must be a rule, or the name of a scanner among checks.
func CheckAllowed(allowed []string, checks []policy.Check) error {
	rules := slices.Clone(policy.Rules)
	for _, check := range checks {
		if check.Format == "sarif" {
			rules = append(rules, check.Name)
		}
	}
	for _, rule := range allowed {
		if err := policy.OneOf(rule, rules); err != nil {
			return fault.New(fault.Usage, "--allow: %w", err).Next("name the rule that a finding shows in brackets")
		}
	}
	return nil
}

// Allow makes the findings of the given rules non-blocking. Damage that is certain can't be allowed.
func (o *Outcome) Allow(rules ...string) {
	for i, f := range o.Findings {
		if slices.Contains(rules, f.Rule) && !f.IsCertainDamage() {
			o.Findings[i].Blocking = false
		}
	}
}

// DamagedHint is the advice that goes with an error about a layer whose files differ from what was recorded.
const DamagedHint = "a crash or power cut can do this to a recent step: " +
	"ws log, then ws rewind to the step before, or ws discard"

// Refusal returns the error for the outcome's blocking findings and failed checks, or nil if there are none. retry is
// the command line to which the error's advice adds the flags that override them.
func (o *Outcome) Refusal(retry string) *fault.Error {
	var rules, failed, reasons []string
	command := retry
	for _, f := range o.Findings {
		if f.IsCertainDamage() {
			return fault.New(fault.Failed, "%s is damaged, so nothing was done", text.Path(f.Path)).Next(DamagedHint)
		}
		if f.Rule == review.Damaged && f.Blocking {
			return fault.New(fault.Failed, "%s may be damaged by a power cut, so nothing was done", text.Path(f.Path)).
				Next("look at it with ws review; then ws discard it, or if it is whole: %s --allow damaged", command)
		}
		if f.Blocking && !slices.Contains(rules, f.Rule) {
			rules = append(rules, f.Rule)
			retry += " --allow " + text.ShellWord(f.Rule)
		}
	}
	for _, check := range o.Checks {
		if !check.OK {
			failed = append(failed, check.Name)
		}
	}
	if len(rules) > 0 {
		reasons = append(reasons, "findings of "+strings.Join(rules, ", "))
	}
	if len(failed) > 0 {
		reasons = append(reasons, "the failed check "+strings.Join(failed, ", "))
		retry += " --no-verify"
	}
	if len(reasons) == 0 {
		return nil
	}
	remedy := "fix that"
	if slices.Contains(rules, review.HoldsDrop) {
		remedy = "amend the commits in ws shell, or leave them out with: ws discard " + text.Command(o.gitDirs()...)
	}
	return fault.New(fault.Blocked, "stopped by %s; nothing was changed", strings.Join(reasons, " and ")).
		Next("%s, or if it is what you want: %s", remedy, retry)
}

// gitDirs returns the git directories that the outcome changes, as the user would type them in the working directory.
func (o *Outcome) gitDirs() (names []string) {
	here, _ := os.Getwd() // on an error, the names stay absolute
	for _, dir := range o.GitDirs() {
		names = append(names, strings.TrimPrefix(dir, strings.TrimSuffix(here, "/")+"/"))
	}
	return names
}

// paths returns the paths that the outcome changes, with both names of a renamed file.
func (o *Outcome) paths() (paths []string) {
	for _, c := range o.Listed() {
		if c.From != nil {
			paths = append(paths, c.From.Path)
		}
		paths = append(paths, c.Path)
	}
	return paths
}

// ParseSide converts the value of --prefer to the side that wins conflicts. The empty string means neither side.
func ParseSide(prefer string) (diff.Side, error) {
	switch prefer {
	case "":
		return diff.Neither, nil
	case "mine":
		return diff.Mine, nil
	case "workspace":
		return diff.Theirs, nil
	}
	return 0, fault.New(fault.Usage, "--prefer takes mine or workspace, not %q", prefer).Next("choose one of the two")
}

// onlyMine reports whether a conflict can be settled only by --prefer mine.
func onlyMine(c *plan.Change) bool { return strings.HasSuffix(c.Conflict, gitstate.OnlyMine) }
