package gitmerge

import (
	"slices"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// A task's commit can hold edits that the user had not committed. If the user then runs git stash, those edits leave
// the real files, but the user has not given them up. They are shelved. Merging their absence into the workspace would
// make the task's next commit take them back, and an apply would leave the files at odds with the commit. So the base
// update takes shelved edits out of the base, and they count as the task's.

// shelve adds to p.updated the entries whose bases have shelved edits, and lists those files in p.shelved.
func (j *job) shelve(p *positions) error {
	if j.Undo || p.task.Commit == p.base.Commit {
		return nil
	}
	stashed := j.newlyStashed()
	if len(stashed) == 0 {
		return nil
	}
	h := j.history(j.repo.Common)
	committed, err := h.compare(p.base.Commit, p.task.Commit)
	if err != nil {
		return err
	}
	committed.names = slices.DeleteFunc(committed.names, func(name string) bool { return !stashed[name] })
	s := baseChange{job: j, entries: overlay.Compose(j.entries, p.updated), change: committed}
	s.old, err = h.checkOut(j.repo, s.checkedOut(committed.from))
	if err != nil {
		return err
	}
	var restated []overlay.Entry
	for _, name := range s.files() {
		e, err := j.entryFor(s.entries, s.path(name), s.old[name])
		if err != nil {
			return err
		}
		without := s.withoutCommitted(name, e.Before)
		if e.Before.Unknown || without.SameContent(e.Before) || userHasEdits(e.Path, without, e.Before) {
			continue
		}
		e.Before = without
		restated = append(restated, e)
		p.shelved = append(p.shelved, name)
	}
	if len(restated) == 0 {
		return nil
	}
	overlay.Sort(restated)
	s.change = treeChange{names: p.shelved, from: committed.from, to: committed.from}
	staged, err := s.restatedIndex() // a stash takes staged edits too
	p.updated = overlay.Compose(p.updated, overlay.Compose(s.withParents(restated), []overlay.Entry{staged}))
	return err
}

// newlyStashed returns the names of the files in the stashes that the user has made since the workspace stood still.
// A stash that can't be read shelves nothing.
func (j *job) newlyStashed() map[string]bool {
	known := gitstate.State{}
	for _, name := range gitstate.StashParts {
		if e := overlay.Find(j.entries, j.repo.Common+"/"+name); e != nil {
			_ = gitdir.Add(known, name, e.Before)
		}
	}
	users, _ := j.dir(j.repo.Common).Read(gitstate.StashParts...)
	h := j.history(j.repo.Common)
	old := known.Stashes()
	names := map[string]bool{}
	for _, stash := range users.Stashes() {
		if slices.Contains(old, stash) {
			continue
		}
		for _, name := range h.stashedFiles(stash) {
			names[name] = true
		}
	}
	return names
}

// withoutCommitted returns a file of the ground without those of its edits that the task has committed.
func (s baseChange) withoutCommitted(name string, ground overlay.Version) overlay.Version {
	var tasks overlay.Version
	for _, e := range plainFiles(s.change.to.Lookup(name)) {
		blob, err := s.history(s.repo.Common).blob(e)
		if err != nil {
			return s.old[name] // a file that is too large to merge by line was committed whole
		}
		tasks = blob
	}
	return withChange(ground, tasks, s.old[name])
}

// userHasEdits reports whether a real file still has the edits that turn base into edited, as after git stash apply.
func userHasEdits(path string, base, edited overlay.Version) bool {
	now, _, _ := overlay.Real(path, overlay.Version{}) // the merge reports what can't be read
	if now.SameContent(base) || !now.Mode.Exists() {
		return now.SameContent(edited)
	}
	was, wasText, _ := base.Text()
	became, becameText, _ := edited.Text()
	is, isText, _ := now.Text()
	isByLine := base.Mode.Exists() && wasText && becameText && isText
	return !isByLine || diff.BuildsOn(was, became, is)
}
