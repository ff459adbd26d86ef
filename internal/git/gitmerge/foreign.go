package gitmerge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// A task that switches to another branch, rebases onto one or merges one gets other people's changes in its files.
// Those commits are foreign. They go with the task's HEAD, so an apply of some paths alone must leave them out.
//
// Suppose that the branch x adds a line to b, and that a task rebases onto x and then edits b. The task's own change to
// b is its file with the change from the user's commit to x made in reverse.

// OwnChanges returns, by path, the working files that foreign commits have changed, as they would be with only the
// task's own changes. A file in which the two can't be told apart is Unknown. entries must have had their base update.
func OwnChanges(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) (map[string]overlay.Version, error) {
	j, done := newJob(ctx, r, entries, Options{})
	defer done()
	head := MovedHEAD(r, j.entries)
	if head == nil {
		return nil, nil
	}
	spans, err := j.foreignSpans(HEADOf(head.Before).Commit, HEADOf(head.After).Commit)
	if err != nil {
		return nil, err
	}
	own := map[string]overlay.Version{}
	for _, span := range spans {
		s, err := j.newBaseChange(j.entries, span.from, span.to)
		if err != nil {
			return nil, err
		}
		for _, name := range s.files() {
			e := changed(j.entries, s.path(name))
			if e == nil {
				continue
			}
			file, isKnown := own[e.Path]
			if !isKnown {
				file = e.After
			}
			own[e.Path] = withoutChange(file, s.old[name], s.new[name])
		}
	}
	return own, nil
}

// withoutChange returns a file with the change from old to new taken back; Unknown if the file's own edits are in the
// way.
func withoutChange(file, old, new overlay.Version) overlay.Version {
	switch {
	case file.Unknown, isSameToGit(asFile(file), old):
		return file
	case isSameToGit(asFile(file), new):
		return old.WithModeOf(file)
	}
	texts, isByLine := textsOf(new, old, file)
	if !isByLine || !old.Mode.Exists() || !new.Mode.Exists() || !file.Mode.Exists() {
		return overlay.Version{Unknown: true}
	}
	data, overlaps := diff.Transplant(texts[0], texts[1], texts[2])
	if overlaps > 0 {
		return overlay.Version{Unknown: true}
	}
	mode := file.Mode
	if old.Mode&executable != new.Mode&executable {
		mode = old.WithModeOf(file).Mode
	}
	return overlay.WithData(mode, data)
}

// span is the change from one commit to another.
type span struct{ from, to string }

// foreignSpans returns what foreign commits have brought into the task's commit since base, the latest first.
func (j *job) foreignSpans(base, task string) (spans []span, _ error) {
	if !gitstate.IsObjectName(base) || !gitstate.IsObjectName(task) {
		return nil, nil
	}
	h := j.history(j.repo.Common)
	start, merged, err := j.foreignEdges(base, task)
	if err != nil {
		return nil, err
	}
	// A task that amends or drops a commit stands on an ancestor of base too, but that change is its own.
	_, switchedTo := j.loggedCommits()
	if start == "" || h.Contains(base, start) && !switchedTo[start] {
		start = base
	}
	for _, tip := range merged {
		covers := func(other string) bool { return other != tip && h.Contains(other, tip) }
		if !h.Contains(start, tip) && !slices.ContainsFunc(merged, covers) {
			spans = append(spans, span{h.MergeBase(start, tip), tip})
		}
	}
	return append(spans, span{base, start}), nil
}

// foreignEdges walks back through the task's own commits. It returns the commit on which they began, or "" if there is
// none, and the other commits that they have merged.
func (j *job) foreignEdges(base, task string) (start string, merged []string, _ error) {
	listed, err := j.history(j.repo.Common).ask(task, nil, "rev-list", "--parents", task, "^"+base)
	parents := map[string][]string{}
	for line := range strings.Lines(listed) {
		commits := strings.Fields(line)
		parents[commits[0]] = commits[1:]
	}
	made, _ := j.loggedCommits()
	isOwn := map[string]bool{}
	for todo := []string{task}; len(todo) > 0; todo = todo[1:] {
		commit := todo[0]
		if _, isVisited := isOwn[commit]; isVisited {
			continue
		}
		_, isNew := parents[commit]
		isOwn[commit] = isNew && (made[commit] || !j.isFromElsewhere(commit))
		if isOwn[commit] {
			todo = append(todo, parents[commit]...)
		}
	}
	for start = task; isOwn[start]; {
		start = cmp.Or(parents[start]...)
	}
	maps.DeleteFunc(isOwn, func(commit string, own bool) bool { return own || commit == start })
	return start, slices.Sorted(maps.Keys(isOwn)), err
}

// isFromElsewhere reports whether the user's repository has a commit, or the task has fetched it. That is also true of
// a commit of the task's that has been exported or pushed.
func (j *job) isFromElsewhere(commit string) bool {
	if _, err := j.repo.Git().Line(j.ctx, "cat-file", "-e", commit); err == nil {
		return true
	}
	h := j.history(j.repo.Common)
	hasIt := func(ref overlay.Entry) bool { return ref.IsGitPart() && h.Contains(ValueOf(ref.After), commit) }
	return slices.ContainsFunc(overlay.Beneath(j.entries, j.repo.Common+"/refs/remotes"), hasIt)
}

// loggedCommits returns the commits that, by HEAD's log, the task has made, and those that it has switched to.
func (j *job) loggedCommits() (made, switchedTo map[string]bool) {
	made, switchedTo = map[string]bool{}, map[string]bool{}
	log := cmp.Or(overlay.Find(j.entries, j.repo.Dir+"/logs/HEAD"), &overlay.Entry{})
	for _, line := range gitstate.LinesAdded(contentOf(log.Before), contentOf(log.After)) {
		from, rest, _ := strings.Cut(line, " ")
		commit, _, _ := strings.Cut(rest, " ")
		_, message, _ := strings.Cut(line, "\t")
		made[commit] = made[commit] || makesCommit(message)
		switchedTo[commit] = switchedTo[commit] || from != commit && strings.HasPrefix(message, "checkout: ")
	}
	return made, switchedTo
}

// makesCommit reports whether a message in HEAD's log, such as "rebase (pick): Fix it", is that of a new commit.
func makesCommit(message string) bool {
	action, subject, _ := strings.Cut(message, ": ")
	command, _, _ := strings.Cut(action, " ")
	_, step, _ := strings.Cut(action, " (")
	return slices.Contains([]string{"commit", "cherry-pick", "revert", "am"}, command) ||
		slices.Contains([]string{"pick)", "reword)", "edit)", "squash)", "fixup)", "continue)", "merge)"}, step) ||
		strings.HasPrefix(subject, "Merge made by ")
}
