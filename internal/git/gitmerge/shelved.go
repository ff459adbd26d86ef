package gitmerge

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A task's commit can hold edits that the user had not committed. If the user then runs git stash, those edits leave
// the real files, but the user has not given them up. An edit that is both in a task's commit and in a later stash of
// the user's is called shelved. Merging its absence into the workspace would make the task's next commit take it back,
// and an apply would leave the file at odds with the commit. So shelved edits count as the task's.
//
// Suppose that the user has added the lines u and v to a file, and that the task adds t, and commits t and u. The
// workspace's entry goes from "u v" to "u v t". Once the user has stashed, the entry is restated: it goes from the
// file with none of those lines to "u t". The line v is only in the stash.

// shelving is one file that the task's commits have changed, and that a stash of the user's holds.
type shelving struct {
	entry     overlay.Entry   // Before has the user's uncommitted edits, and After has the task's too
	clean     overlay.Version // the file in the user's commit, without any of those edits
	listed    []index.Entry   // the file in the task's commit
	committed overlay.Version // that file as the user's git would write it; Unknown if that takes a filter
	stashed   []stashedFile
}

// shelve restates the entry of each file with shelved edits. It adds the new entries to p.updated, which holds the
// entries whose bases have followed the user's git, and it lists the files in p.shelved.
func (j *job) shelve(p *positions) error {
	if j.Undo || p.task.Commit == p.base.Commit {
		return nil
	}
	stashes := j.newStashes()
	if len(stashes) == 0 {
		return nil
	}
	s := baseChange{job: j, entries: overlay.Compose(j.entries, p.updated)}
	files, err := s.shelvings(stashes, p.base.Commit, p.task.Commit)
	if err != nil {
		return err
	}
	var restated []overlay.Entry
	for _, f := range files {
		if e, isShelved := f.restated(); isShelved {
			restated = append(restated, e)
			p.shelved = append(p.shelved, e.Path[len(j.repo.Top)+1:])
		}
	}
	if len(restated) == 0 {
		return nil
	}
	overlay.Sort(restated)
	restated = withEmptiedDirs(s.withParents(restated), overlay.Compose(s.entries, restated), j.repo.Top, s.staged)
	// A stash takes staged edits too, so the base of the index must list those files as the user's commit does.
	usersTree := s.change.from
	s.change = treeChange{names: p.shelved, to: usersTree}
	staged, err := s.restatedIndex()
	p.updated = overlay.Compose(p.updated, overlay.Compose(restated, []overlay.Entry{staged}))
	return err
}

// shelvings returns the files that differ between the user's commit and the task's, and that some stashes hold. It sets
// s.change to those files' changes, and s.staged.
func (s *baseChange) shelvings(stashes []string, usersCommit, tasksCommit string) (files []shelving, err error) {
	h := s.history(s.repo.Common)
	s.change, err = h.compare(usersCommit, tasksCommit)
	if err != nil {
		return nil, err
	}
	stashed, err := h.stashedFiles(stashes, s.change.names)
	if err != nil || len(stashed) == 0 {
		return nil, err
	}
	s.change.names = slices.DeleteFunc(s.change.names, func(name string) bool { return stashed[name] == nil })
	var indexErr error
	s.staged, indexErr = WorkspaceIndex(s.repo, s.entries)
	clean, err := h.checkOut(s.repo, s.checkedOut(s.change.from))
	if err := cmp.Or(indexErr, err); err != nil {
		return nil, err
	}
	for _, name := range s.files() {
		f := shelving{clean: clean[name], listed: s.change.to.Lookup(name), stashed: stashed[name]}
		f.entry, err = s.entryFor(s.entries, s.path(name), f.clean)
		if err != nil {
			return nil, err
		}
		if index.IsPlainFile(f.listed) {
			f.committed = h.writtenLike(f.listed[0], f.stashed[0])
		}
		files = append(files, f)
	}
	return files, nil
}

// restated returns the entry in which the file's shelved edits are the task's. It returns false if there are none.
func (f shelving) restated() (_ overlay.Entry, isShelved bool) {
	e := f.entry
	// If the task has only stopped tracking the file, its commit has none of the file's edits.
	isOnlyUntracked := len(f.listed) == 0 && asFile(e.Before).Mode.Exists() && asFile(e.After).Mode.Exists()
	if e.Before.Unknown || isOnlyUntracked {
		return e, false
	}
	clean := f.clean.WithModeOf(e.Before)
	stashed := clean // gets those of the user's edits that a stash holds
	for _, s := range f.stashed {
		stashed = withEdits(stashed, clean, agreed(clean, asFile(e.Before), s.file))
	}
	stashed = agreed(clean, asFile(e.Before), stashed)   // two stashes may have added the same line
	now, _, _ := overlay.Real(e.Path, overlay.Version{}) // the merge that follows reads it too, and reports an error
	if isSameToGit(stashed, clean) || mayHaveEdits(asFile(now), clean, stashed) {
		return e, false // as after git stash apply
	}
	e.After = withEdits(f.shelved(clean, stashed), e.Before, e.After)
	e.Before = clean
	if !clean.Mode.Exists() && now.Mode.IsDir() {
		e.Before = overlay.Version{Mode: now.Mode} // the stash has brought back the directory that the file replaced
	}
	return e, true
}

// shelved returns clean with only the shelved edits. stashed is clean with all the edits that the stashes hold.
func (f shelving) shelved(clean, stashed overlay.Version) overlay.Version {
	// A stashed version that the task has committed as it is needs no comparing of lines, which a binary file lacks.
	isCommitted := func(s stashedFile) bool { return index.Same(s.listed, f.listed) }
	if i := slices.IndexFunc(f.stashed, isCommitted); i >= 0 && isSameToGit(f.entry.Before, f.entry.After) {
		return f.stashed[i].file.WithModeOf(f.entry.Before)
	}
	if f.committed.Unknown {
		return stashed // most commits hold the whole file, as those of git commit -a do
	}
	return agreed(clean, withoutTasksLines(f.committed.WithModeOf(f.entry.Before), f.entry), stashed)
}
