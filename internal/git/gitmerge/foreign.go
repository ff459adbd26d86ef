package gitmerge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// A commit in the history of a task's HEAD is foreign if neither the user's HEAD has it nor the task has made it. This
// file finds what such commits have brought, for own.go.

// span is the change from one commit to another. into is the commit into which the task merged that change, and
// otherwise equals from.
type span struct{ from, to, into string }

// foreignSpans returns what foreign commits have brought into the task's files since base, the latest first.
func (j *job) foreignSpans(base, task string) (spans []span, _ error) {
	if !gitstate.IsObjectName(base) || !gitstate.IsObjectName(task) {
		return nil, nil
	}
	h := j.history(j.repo.Common)
	start, merged, err := j.foreignEdges(base, task)
	if err != nil {
		return nil, err
	}
	if halfDone := changed(j.entries, j.repo.Dir+"/MERGE_HEAD"); halfDone != nil {
		for _, tip := range strings.Fields(ValueOf(halfDone.After)) {
			if gitstate.IsObjectName(tip) && !j.isOwn(tip) {
				merged[tip] = task
			}
		}
	}
	// An amend or a reset goes back from the commit that the task was on, and is the task's own work. A switch to an
	// older commit is foreign. HEAD's log tells the two apart.
	switchedTo := j.lastSwitch()
	isForeignSwitch := switchedTo != "" && !j.isOwn(switchedTo)
	switch {
	case isForeignSwitch && (start == "" || h.Contains(switchedTo, start)):
		start = switchedTo
	case start == "" || h.Contains(base, start):
		start = base
	}
	tips := slices.Sorted(maps.Keys(merged))
	for _, tip := range tips {
		covers := func(other string) bool { return other != tip && h.Contains(other, tip) }
		if !h.Contains(start, tip) && !slices.ContainsFunc(tips, covers) {
			spans = append(spans, span{h.MergeBase(start, tip), tip, merged[tip]})
		}
	}
	if isForeignSwitch && !h.Contains(start, switchedTo) && !h.Contains(task, switchedTo) {
		fork := h.MergeBase(start, switchedTo) // the task has rebased the branch that it switched to
		spans = append(spans, span{fork, switchedTo, fork})
	}
	return append(spans, span{base, start, base}), nil
}

// foreignEdges walks back through the task's own commits. It returns the commit on which they began, or "" if there is
// none, and the other commits that they have merged, each with the commit that it was merged into.
func (j *job) foreignEdges(base, task string) (start string, merged map[string]string, _ error) {
	listed, err := j.history(j.repo.Common).ask(task, nil, "rev-list", "--parents", task, "^"+base)
	parents := map[string][]string{}
	for line := range strings.Lines(listed) {
		commits := strings.Fields(line)
		parents[commits[0]] = commits[1:]
	}
	isOwn := map[string]bool{}
	merged = map[string]string{}
	for todo := []string{task}; len(todo) > 0; todo = todo[1:] {
		commit := todo[0]
		if _, isVisited := isOwn[commit]; isVisited {
			continue
		}
		_, isNew := parents[commit]
		isOwn[commit] = isNew && j.isOwn(commit)
		if !isOwn[commit] {
			continue
		}
		todo = append(todo, parents[commit]...)
		for _, parent := range parents[commit] {
			merged[parent] = parents[commit][0]
		}
	}
	for start = task; isOwn[start]; {
		start = cmp.Or(parents[start]...)
	}
	maps.DeleteFunc(merged, func(commit, _ string) bool { return isOwn[commit] || commit == start })
	for tip, into := range merged {
		if into == tip { // a side branch of the task's began there
			merged[tip] = start
		}
	}
	return start, merged, err
}

// isOwn reports whether the task has made a commit. HEAD's log comes first, since an export or a push makes the task's
// commit look like one that the user has, or that the task has fetched.
func (j *job) isOwn(commit string) bool {
	makesIt := func(line logLine) bool { return line.to == commit && line.makesCommit() }
	if slices.ContainsFunc(j.addedLines(j.repo.Dir+"/logs/HEAD"), makesIt) {
		return true
	}
	if _, err := j.repo.Git().Line(j.ctx, "cat-file", "-e", commit); err == nil {
		return false
	}
	h := j.history(j.repo.Common)
	hasIt := func(ref overlay.Entry) bool { return ref.IsGitPart() && h.Contains(ValueOf(ref.After), commit) }
	return !slices.ContainsFunc(overlay.Beneath(j.entries, j.repo.Common+"/refs/remotes"), hasIt)
}

// lastSwitch returns the commit that the task last switched to from another; "" if there is none.
func (j *job) lastSwitch() string {
	for _, line := range slices.Backward(j.addedLines(j.repo.Dir + "/logs/HEAD")) {
		if line.from != line.to && line.isSwitch() {
			return line.to
		}
	}
	return ""
}
