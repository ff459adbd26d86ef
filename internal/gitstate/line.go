//go:build unix

package gitstate

import (
	"slices"

	"github.com/ws/ws/overlay"
)

// Once a task has moved HEAD, its workspace is on a line of its own, like a linked
// worktree. Its entries are changes to the files of one commit, the anchor, while the real
// files are those of whatever commit the user has got to. Two things keep that straight:
//
//	advance   When the task has taken in the user's commits, as by a rebase, the anchor
//	          moves up to the last one that both have. Those are then no changes of its own.
//	switch    To show the workspace, or to apply its switch of branch, each file that the
//	          user's commits have changed since the anchor goes back to the workspace's.
//
// Both restate entries against another commit. An advance may be stored. A switch never
// is: applied without its HEAD, it would take back the user's commits. anchor.go has the advance.

// line is a workspace's own.
type line struct {
	began, at Position // the anchor, and where the workspace is
	real      Position
	rejoined  bool  // it is on the user's branch with no commits of its own, so it follows that again
	broken    error // why the commits can't be compared

	advanced []overlay.Entry
	switched []overlay.Entry
	names    []string // that a switch changes
	unmoved  Index    // the base of the index, before the switch
}

// findLine returns the workspace's line; nil if it has none.
func (j *job) findLine(entries []overlay.Entry) *line {
	r := j.repo
	if r.Top == "" {
		return nil
	}
	if j.Undo {
		return j.lineBack(entries)
	}
	position := overlay.Find(entries, r.Dir+factMark+positionFact)
	if position == nil {
		position = r.loggedPosition(entries)
	}
	if position == nil || position.Unchanged() || !isMerged(entries, r.Dir) {
		return nil
	}
	l := j.newLine(position)
	firstBranch := changed(entries, r.Common+factMark+l.began.Branch)
	if firstBranch != nil && l.began.Commit == "" {
		// A branch that the task had deleted before the user went to it only seemed new. The files were its commit's.
		l.began.Commit = value(firstBranch.Before)
	}
	if l.broken == nil && j.mayAdvance(l, entries) {
		l.broken = j.advance(l, entries)
	}
	return l
}

// newLine returns the line that a position describes, beside the real HEAD.
func (j *job) newLine(position *overlay.Entry) *line {
	l := &line{began: parsePosition(position.Before), at: parsePosition(position.After)}
	l.real, l.broken = j.stores.position(j.repo)
	return l
}

// lineBack returns the line for undoing a switch after the user has moved HEAD. If they have committed on
// the new branch, those commits stay there and their changes leave the files. If they have switched
// back, the files stay as that left them.
func (j *job) lineBack(entries []overlay.Entry) *line {
	r := j.repo
	position := changed(entries, r.Dir+factMark+positionFact)
	if position == nil {
		return nil
	}
	l := j.newLine(position)
	if l.broken == nil && l.real.head() == l.at.head() {
		// The user has switched back, which has put the files in order. They may have merged the branch, too.
		l.rejoined = true
		l.advanced, _, _ = j.restate(entries, l, l.at.Commit) // with an error, they are merged as they are
		return l
	}
	isOnBranch := l.real.Branch != "" && l.real.Branch == l.began.Branch
	if !isOnBranch || l.real == l.began || changed(entries, r.Common+factMark+l.real.Branch) != nil {
		return nil
	}
	return l
}

// tiedToPosition returns the paths of HEAD and its branch, once the workspace has rejoined. They must be
// adopted with the advance, or a later apply would move them without the files.
func (l *line) tiedToPosition(r Repo) []string {
	if !l.rejoined {
		return nil
	}
	return []string{r.Dir + "/HEAD", r.Dir + factMark + "HEAD", r.Common + factMark + l.at.Branch}
}

// planSwitch works out what checking out the workspace's HEAD does to the files of the user's.
func (j *job) planSwitch(l *line, entries []overlay.Entry) {
	if l.broken != nil || l.rejoined || l.real.Commit == l.began.Commit {
		return
	}
	l.switched, l.names, l.broken = j.restate(entries, l, l.real.Commit)
	if l.broken != nil {
		return
	}
	x, err := j.workspaceIndex(entries, l)
	l.unmoved = x.base
	l.broken = err
	if j.LeftOut != nil {
		l.switched = slices.DeleteFunc(l.switched, func(e overlay.Entry) bool { return j.LeftOut(e.Path) })
	}
	l.switched = withEmptiedDirs(l.switched, entries, j.repo.Top, x.theirs)
}

// ownLine returns the workspace's line, if it has one and the merger's directory is that of its HEAD.
func (m *merger) ownLine() *line {
	if m.dir != m.repo.Dir || m.line == nil || m.line.rejoined {
		return nil
	}
	return m.line
}

// isSwitched reports whether a switch changes what is staged under a name.
func (m *merger) isSwitched(name string) bool {
	l := m.ownLine()
	if l == nil {
		return false
	}
	_, found := slices.BinarySearch(l.names, name)
	return found
}
