package gate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
)

// changedFiles returns the changed files that a check applies to, relative to dir, the directory in which the check
// runs.
func changedFiles(changes *plan.Plan, check policy.Check, dir string) (names []string) {
	globs := policy.Globs(check.Files)
	for _, c := range changes.Changes {
		if c.Scope != plan.Project || !c.New.Mode.IsRegular() || !fsx.Beneath(c.Path, dir) {
			continue
		}
		name := c.Path[len(dir)+1:]
		if check.Files != nil && !globs.Match(name) && !globs.Match(changes.Name(c.Path)) {
			continue
		}
		if name[0] == '-' {
			name = "./" + name
		}
		names = append(names, name)
	}
	return names
}

const (
	// argumentBudget keeps one call's file names well inside any system's limit.
	argumentBudget = 96 << 10
	// argumentOverhead is the size of the NUL and the pointer that each argument takes.
	argumentOverhead = 9
)

// batches splits names into one list of arguments for each call of a check. It returns no lists if the check should not
// run.
func batches(check policy.Check, names []string) (calls [][]string) {
	used := argumentBudget
	for _, name := range names {
		used += len(name) + argumentOverhead
		if used > argumentBudget {
			calls = append(calls, nil)
			used = len(name)
		}
		calls[len(calls)-1] = append(calls[len(calls)-1], name)
	}
	alwaysRuns := len(calls) == 0 && check.Files == nil
	needlessRepeats := len(calls) > 1 && !readsArguments(check.Run)
	if alwaysRuns || needlessRepeats {
		return [][]string{nil}
	}
	return calls
}

// readsArguments reports whether a script may look at the files that it is given.
func readsArguments(script string) bool {
	signs := []string{"@", "*", "$1", "$#", "for "}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(script, sign) })
}
