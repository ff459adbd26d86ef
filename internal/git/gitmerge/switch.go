package gitmerge

import (
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// mergeStill is mergeChecked for a workspace that stands still. It makes the base update and any switch first.
func (j *job) mergeStill() ([]overlay.Entry, *Resolution, error) {
	p := j.positions
	entries := overlay.Compose(j.entries, p.updated)
	trigger := j.switchingRef()
	if trigger.Name != "" && p.broken == nil {
		p.broken = j.planSwitch(entries)
	}
	merged, res, err := j.mergeChecked(overlay.Compose(entries, p.switched))
	if err == nil && len(p.switched) > 0 && !res.moves(trigger.Dir, trigger.Name) {
		p.switched, p.names, p.edited = nil, nil, nil // HEAD stays after all, and so must the files
		merged, res, err = j.mergeChecked(entries)
	}
	if err != nil {
		return nil, nil, err
	}
	res.Switched = p.switched
	res.edited = p.edited
	return merged, res, nil
}

// switchingRef names the ref whose move takes the user to the task's commit; zero if no move does. The ref is HEAD if
// the task switched. It is the branch if the user is on the same branch, and has no commits there that the task lacks.
func (j *job) switchingRef() RefChange {
	p := j.positions
	move := j.moveOf(p.task)
	switch {
	case p.real.Commit == p.base.Commit:
	case j.Undo && (p.real.Branch == "" || p.real.Branch != p.base.Branch || j.moveOf(p.real) != nil):
	case p.task.Target() != p.real.Target() && p.isSwitch:
		return RefChange{Dir: j.repo.Dir, Name: "HEAD"}
	case p.task.Target() != p.real.Target() || move == nil || move.Before.Unknown:
	case ValueOf(move.Before) == p.real.Commit,
		gitstate.Overtakes(j.history(j.repo.Common), p.task.Commit, p.real.Commit, ValueOf(move.Before)):
		return RefChange{Dir: j.repo.Common, Name: p.task.Branch}
	}
	return RefChange{}
}

// planSwitch works out what checking out the workspace's HEAD does to the user's files, and stores that in j.positions.
func (j *job) planSwitch(entries []overlay.Entry) error {
	p := j.positions
	s, err := j.newBaseChange(entries, p.base.Commit, p.real.Commit)
	if err != nil {
		return err
	}
	switched, err := s.restated()
	if err == nil {
		err = s.keepResetEdits(switched, p.task.Commit)
	}
	if err != nil {
		return err
	}
	if j.LeftOut != nil {
		switched = slices.DeleteFunc(switched, func(e overlay.Entry) bool { return j.LeftOut(e.Path) })
	}
	p.names = s.change.names
	p.switched = withEmptiedDirs(switched, entries, j.repo.Top, s.staged)
	p.edited = map[string]bool{}
	for _, name := range s.files() {
		now, _, _ := overlay.Real(s.path(name), overlay.Version{}) // the merge reports what can't be read
		p.edited[s.path(name)] = !now.SameContent(s.new[name])
		if e := overlay.Find(p.switched, s.path(name)); e != nil && e.Before.Unknown && !p.edited[e.Path] {
			e.Before = now // whatever the task started from, the user's commit keeps all of their version
		}
	}
	return nil
}

// isSwitched reports whether the switch changes what a worktree stages under a name.
func (m *merger) isSwitched(worktree, name string) bool {
	if m.positions == nil || dirOf(m.path, worktree) != m.repo.Dir {
		return false
	}
	_, found := slices.BinarySearch(m.positions.names, name)
	return found
}

// withEmptiedDirs adds to a switch the deletion of the directories that the switch empties, as git switch would.
func withEmptiedDirs(switched, entries []overlay.Entry, top string, staged index.Index) []overlay.Entry {
	gone := map[string]bool{}
	dirs := map[string]bool{}
	for _, e := range switched {
		gone[e.Path] = !e.After.Mode.Exists()
		for dir := fsx.Parent(e.Path); gone[e.Path] && fsx.Beneath(dir, top); dir = fsx.Parent(dir) {
			dirs[dir] = true
		}
	}
	var emptied []overlay.Entry
	for _, dir := range slices.Backward(slices.SortedFunc(maps.Keys(dirs), fsx.Compare)) {
		names, err := fsx.Disk.ReadDir(dir)
		own := overlay.Find(entries, dir)
		inUse := own != nil && own.After.Mode.Exists() || staged.Holds(dir[len(top)+1:])
		stays := func(name string) bool { return !gone[dir+"/"+name] }
		if err != nil || inUse || slices.ContainsFunc(names, stays) {
			continue
		}
		gone[dir] = true
		before := overlay.Version{Mode: fsx.Probe(dir).Mode}
		emptied = append(emptied, overlay.Entry{Path: dir, Before: before, Flags: overlay.Rebased})
	}
	slices.Reverse(emptied)
	return overlay.Compose(switched, emptied)
}
