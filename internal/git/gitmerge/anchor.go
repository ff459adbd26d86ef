//go:build unix

package gitmerge

import (
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/overlay"
)

// A line's anchor belongs at the first of these that fits:
//
//  1. The base of the task's move is unknown: the anchor stays.
//  2. The user has the workspace's commit checked out: it is that commit.
//  3. The task has added nothing to its branch that the user's lacks, and has not switched away
//     from them: it is the workspace's commit. If the user is on that branch, the line ends.
//  4. The task has built on the user's commit: it is that commit.
//  5. They share commits that are past the anchor: it is the last of those.
//  6. A sync has replayed the task's commits on a later one: it is that one.
//  7. Otherwise it stays.

// mayAdvance reports whether there can be commits of the user's for the task to have taken in.
func (j *job) mayAdvance(l *line, entries []overlay.Entry) bool {
	if l.real != l.began {
		return true
	}
	if l.isSwitch {
		return false
	}
	// The user may have come back to the anchor from such commits. Then the task's move starts from one of them.
	move := j.moveOf(l.began, entries)
	return move == nil || ValueOf(move.Before) != l.began.Commit
}

// advance restates the entries against the anchor that the line has by now.
func (j *job) advance(l *line, entries []overlay.Entry) error {
	anchor, err := j.anchorOf(l, entries)
	if err != nil {
		return err
	}
	l.advanced, _, err = j.restate(entries, l, anchor)
	if err != nil && !l.rejoined && l.at != l.real {
		return err
	}
	// The anchor may have been pruned. Where the user's HEAD is the workspace's, the entries can be merged without it.
	l.rejoined = l.rejoined || err != nil
	position := LineEntry(j.repo, gitview.Head{Branch: l.began.Branch, Commit: anchor}, l.at)
	if l.rejoined {
		position = Part(position.Path, l.real.Part(), l.real.Part())
	}
	if l.rejoined || anchor != l.began.Commit {
		position.Flags |= overlay.Rebased
		l.advanced = overlay.Compose(l.advanced, []overlay.Entry{position})
	}
	l.began.Commit = anchor
	return nil
}

// anchorOf returns the commit that the workspace's own changes start from by now, and notes if it has rejoined.
func (j *job) anchorOf(l *line, entries []overlay.Entry) (string, error) {
	move := j.moveOf(l.at, entries)
	if move != nil && move.Before.Unknown {
		return l.began.Commit, nil // it may have the user's commits and not their changes
	}
	switched := l.isSwitch
	onSameBranch := l.at.Branch != "" && l.at.Branch == l.real.Branch
	if l.at.Commit == l.real.Commit {
		// The user may have checked out this commit only to look, so the line stays if the task has moved anything.
		l.rejoined = onSameBranch && move == nil && !switched
		return l.at.Commit, nil
	}
	delivered := move == nil || j.isDelivered(l.at, entries, *move)
	if delivered && (onSameBranch || !switched) {
		l.rejoined = onSameBranch
		return l.at.Commit, nil // as after git switch main
	}
	h := j.history(j.repo.Common)
	anchor := l.began.Commit
	if move != nil && (l.at.Branch == l.real.Branch || !switched) && h.wasReplayedOn(ValueOf(move.Before), l) {
		anchor = ValueOf(move.Before)
	}
	return h.lastTakenIn(anchor, l)
}

// wasReplayedOn reports whether a line's commits now rest on base, which is past its anchor.
// The user may have dropped that commit since.
func (h *history) wasReplayedOn(base string, l *line) bool {
	return base != l.began.Commit && h.Contains(l.at.Commit, base) && !h.Contains(l.began.Commit, base)
}

// lastTakenIn returns the last of the user's commits since anchor that a line has; anchor if there is none.
func (h *history) lastTakenIn(anchor string, l *line) (string, error) {
	if gitview.Overtakes(h, l.at.Commit, l.real.Commit, anchor) {
		return l.real.Commit, nil // as after git rebase main
	}
	common, err := h.mergeBase(l.at.Commit, l.real.Commit)
	if common == "" || h.Contains(anchor, common) {
		return anchor, err
	}
	return common, nil // the user has committed again since its rebase
}

// isDelivered reports whether the real branch has all the commits that the task's move has put on it.
func (j *job) isDelivered(at gitview.Head, entries []overlay.Entry, move overlay.Entry) bool {
	real, _ := j.dir(j.repo.Common).Read(at.Branch) // the merge reports one that can't be read
	mine := real.Value(at.Branch)
	if mine == at.Commit {
		return true
	}
	base, task := gitview.View{}, gitview.View{}
	base.SetValue(at.Branch, ValueOf(move.Before))
	if log := overlay.Find(entries, j.repo.Common+"/logs/"+at.Branch); log != nil {
		task["logs/"+at.Branch] = contentOf(log.After)
	}
	h := j.history(j.repo.Common)
	fork := gitview.ForkOf(h, gitview.Move{Name: at.Branch, Old: mine, New: at.Commit}, base, task)
	return fork != "" && gitview.Supersedes(h, mine, at.Commit, ValueOf(move.Before))
}
