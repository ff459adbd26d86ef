//go:build unix

package gitmerge

import (
	"slices"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/internal/git/index"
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
	began, at gitview.Head // the anchor, and where the workspace is
	real      gitview.Head
	isSwitch  bool  // the task has switched, and not only moved its branch
	rejoined  bool  // it is on the user's branch with no commits of its own, so it follows that again
	broken    error // why the commits can't be compared

	advanced []overlay.Entry
	switched []overlay.Entry
	names    []string    // that a switch changes
	unmoved  index.Index // the base of the index, before the switch
}

// AnchorMark ends the Before of a HEAD whose anchor was worked out, so that it differs
// from After even at the same commit. An entry that is no change would end the line.
const AnchorMark = "anchor\n"

// LineEntry returns the entry for the HEAD of a workspace that is on its own line.
func LineEntry(r gitrepo.Repo, anchor, at gitview.Head) overlay.Entry {
	return Part(r.Dir+"/HEAD", anchor.Part()+AnchorMark, at.Part())
}

// restated returns the entries that a line has restated. l may be nil.
func (l *line) restated() []overlay.Entry {
	if l == nil {
		return nil
	}
	return overlay.Compose(l.advanced, l.switched)
}

// findLine returns the workspace's line; nil if it has none.
func (j *job) findLine(entries []overlay.Entry) *line {
	head := MovedHead(j.repo, entries)
	common, worktree := gitdir.CommonOf(j.repo.Dir)
	if head == nil || !j.dir(common).Has(worktree) {
		return nil
	}
	l := &line{began: HeadOf(head.Before), at: HeadOf(head.After)}
	l.isSwitch = l.began.Target() != l.at.Target()
	l.real, l.broken = j.dir(common).Head(worktree)
	if j.Undo {
		return j.lineBack(entries, l)
	}
	if firstBranch := j.moveOf(l.began, entries); firstBranch != nil && l.began.Commit == "" {
		// A branch that the task had deleted before the user went to it only seemed new. The files were its commit's.
		l.began.Commit = ValueOf(firstBranch.Before)
	}
	if l.broken == nil && j.mayAdvance(l, entries) {
		l.broken = j.advance(l, entries)
	}
	return l
}

// mergeLine is mergeChecked for a workspace that has a line.
func (j *job) mergeLine() ([]overlay.Entry, *Resolution, error) {
	l := j.line
	entries := overlay.Compose(j.entries, l.advanced)
	carrier := j.switchingRef(entries)
	if j.View != nil || carrier.Name != "" {
		j.planSwitch(l, entries)
	}
	merged, res, err := j.mergeChecked(overlay.Compose(entries, l.switched))
	if err == nil && len(l.switched) > 0 && j.View == nil && !res.moves(carrier.Dir, carrier.Name) {
		l.switched = nil // HEAD stays after all, and so must the files
		l.names = nil
		merged, res, err = j.mergeChecked(entries)
	}
	if err != nil {
		return nil, nil, err
	}
	res.Advanced = l.advanced
	res.Switched = l.switched
	if l.rejoined {
		// Its branch must be adopted with the advance, or a later apply would move that without the files.
		res.Tied = []string{j.repo.Common + "/" + l.at.Branch}
	}
	return merged, res, nil
}

// switchingRef names the ref whose move takes the user to the task's commit, if one does. That is HEAD
// if the task switched, and the branch if the user is on the same one and has no commits of their own on it.
func (j *job) switchingRef(entries []overlay.Entry) RefChange {
	l := j.line
	if l.at.Target() != l.real.Target() {
		if !l.isSwitch {
			return RefChange{}
		}
		return RefChange{Dir: j.repo.Dir, Name: "HEAD"}
	}
	move := j.moveOf(l.at, entries)
	if move == nil || move.Before.Unknown || l.real.Commit == l.began.Commit {
		return RefChange{}
	}
	found := ValueOf(move.Before)
	if found == l.real.Commit || gitview.Overtakes(j.history(j.repo.Common), l.at.Commit, l.real.Commit, found) {
		return RefChange{Dir: j.repo.Common, Name: l.at.Branch}
	}
	return RefChange{}
}

// moveOf returns the entry that moves the branch under a HEAD; nil if there is none.
func (j *job) moveOf(head gitview.Head, entries []overlay.Entry) *overlay.Entry {
	if head.Branch == "" {
		return nil
	}
	return changed(entries, j.repo.Common+"/"+head.Branch)
}

// lineBack returns the line for undoing a switch after the user has moved HEAD. If they have committed on
// the new branch, those commits stay there and their changes leave the files. If they have switched
// back, the files stay as that left them.
func (j *job) lineBack(entries []overlay.Entry, l *line) *line {
	if !l.isSwitch {
		return nil
	}
	if l.broken == nil && l.real.Target() == l.at.Target() {
		// The user has switched back, which has put the files in order. They may have merged the branch, too.
		l.rejoined = true
		l.advanced, _, _ = j.restate(entries, l, l.at.Commit) // with an error, they are merged as they are
		return l
	}
	isOnBranch := l.real.Branch != "" && l.real.Branch == l.began.Branch
	if !isOnBranch || l.real == l.began || j.moveOf(l.real, entries) != nil {
		return nil
	}
	return l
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
	l.unmoved = x.Base
	l.broken = err
	if j.LeftOut != nil {
		l.switched = slices.DeleteFunc(l.switched, func(e overlay.Entry) bool { return j.LeftOut(e.Path) })
	}
	l.switched = withEmptiedDirs(l.switched, entries, j.repo.Top, x.Task)
}

// ownLine returns the workspace's line and its worktree, if it has one and that is in the merger's repository.
func (m *merger) ownLine() (*line, string) {
	common, worktree := gitdir.CommonOf(m.repo.Dir)
	if m.path != common || m.line == nil || m.line.rejoined {
		return nil, ""
	}
	return m.line, worktree
}

// isSwitched reports whether a switch changes what a worktree stages under a name.
func (m *merger) isSwitched(worktree, name string) bool {
	l, own := m.ownLine()
	if l == nil || own != worktree {
		return false
	}
	_, found := slices.BinarySearch(l.names, name)
	return found
}
