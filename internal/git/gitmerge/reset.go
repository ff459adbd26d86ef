package gitmerge

import (
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// "git reset HEAD~" takes a commit off the user's branch, and leaves its edits in the files. A change of base to the
// user's commit takes those edits out of each entry's base, which is right for what the task has committed: the user's
// uncommitted edits are carried along to the task's commit. But if that commit has the same edit, and the task has
// taken the edit back without committing, the entry would no longer show that. So a base keeps each edit that the old
// base, the task's commit and the user's file all have.
//
// Suppose that the ground's commit adds the line x. The task rewords that commit and then deletes x, and the user
// resets the commit. The entry still goes from the file with x to the file without.

// keepResetEdits changes the bases in restated, which is the result of s.restated. The new commit of s must be the
// user's, and tasksCommit is the workspace's.
func (s baseChange) keepResetEdits(restated []overlay.Entry, tasksCommit string) error {
	var names []string
	uncommitted := map[string]overlay.Version{} // the commit's file, with the edits that base and real file share
	for _, name := range s.files() {
		was, e := changed(s.entries, s.path(name)), overlay.Find(restated, s.path(name))
		if was == nil || e == nil || e.Before.Unknown || e.Before.Mode.IsDir() || s.Undo {
			continue
		}
		real, _, _ := overlay.Real(e.Path, overlay.Version{}) // the merge that follows reports an error
		if file := agreed(s.new[name], asFile(was.Before), asFile(real)); !file.SameContent(s.new[name]) {
			uncommitted[name] = file
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	tasks, err := s.history(s.repo.Common).listing(tasksCommit, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		if listed := tasks.Lookup(name); len(listed) > 0 && !index.IsPlainFile(listed) {
			continue
		}
		was, e := overlay.Find(s.entries, s.path(name)), overlay.Find(restated, s.path(name))
		committed, err := s.fileFor(name, tasks, was.Before)
		if err != nil {
			return err
		}
		clean := s.new[name]
		kept := agreed(clean, uncommitted[name], committed)
		if !committed.SameContent(e.After) && !kept.SameContent(clean) {
			e.Before = withEdits(e.Before, clean, kept).WithModeOf(was.Before)
		}
	}
	return nil
}
