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
	committed overlay.Version // its content there, which has been through none of the user's filters
	stashed   []stashedFile
}

// shelve adds to the base update, p.updated, a new entry for each file with shelved edits. It lists those files in
// p.shelved.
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
	// A stash takes staged edits too, so the index also gets the user's commit for its base.
	s.change = treeChange{names: p.shelved, to: s.change.from}
	staged, err := s.restatedIndex()
	p.updated = overlay.Compose(p.updated, overlay.Compose(restated, []overlay.Entry{staged}))
	return err
}

// shelvings returns the files that differ between the user's commit and the task's, and that some stashes hold. It sets
// s.change to those files' changes, and s.staged.
func (s *baseChange) shelvings(stashes []string, users, tasks string) (files []shelving, err error) {
	h := s.history(s.repo.Common)
	s.change, err = h.compare(users, tasks)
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
			f.committed, _ = h.blob(f.listed[0]) // a file that is too large to read can only be shelved whole
		}
		files = append(files, f)
	}
	return files, nil
}

// restated returns the entry in which the file's shelved edits are the task's. It returns false if there are none.
func (f shelving) restated() (_ overlay.Entry, isShelved bool) {
	e := f.entry
	if e.Before.Unknown {
		return e, false
	}
	clean := f.clean.WithModeOf(e.Before)
	stashed := clean // gets those of the user's edits that a stash holds
	for _, s := range f.stashed {
		stashed = withChange(stashed, clean, agreed(clean, asFile(e.Before), s.file))
	}
	now, _, _ := overlay.Real(e.Path, overlay.Version{}) // the merge reports what can't be read
	if isSameToGit(stashed, clean) || mayHaveEdits(asFile(now), clean, stashed) {
		return e, false // as after git stash apply
	}
	shelved := agreed(clean, stashed, f.committed)
	isCommitted := func(s stashedFile) bool { return index.Same(s.listed, f.listed) }
	if i := slices.IndexFunc(f.stashed, isCommitted); i >= 0 && isSameToGit(e.Before, e.After) {
		shelved = f.stashed[i].file.WithModeOf(e.Before)
	}
	e.After = withTasksEdits(shelved, e)
	e.Before = clean
	if !clean.Mode.Exists() && now.Mode.IsDir() {
		e.Before = overlay.Version{Mode: now.Mode} // the stash has brought back the directory that the file replaced
	}
	return e, true
}
