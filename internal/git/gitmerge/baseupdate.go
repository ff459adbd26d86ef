package gitmerge

import (
	"cmp"
	"context"

	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// updateBase fills in p.updated, and moves p.base to the new base. included is as for lastIncluded.
func (j *job) updateBase(p *positions, included string) error {
	commit, err := j.lastIncluded(p, included)
	if err != nil {
		return err
	}
	s, err := j.newBaseChange(j.entries, p.base.Commit, commit)
	if err == nil {
		p.updated, err = s.restated()
	}
	if err == nil && commit == p.real.Commit {
		err = s.keepResetEdits(p.updated, p.task.Commit)
	}
	if err != nil && p.task != p.real { // at the same commit, the entries can be merged without the ground's
		return err
	}
	if commit != p.base.Commit {
		p.base.Commit = commit
		head := HEADEntry(j.repo, p.base, p.task)
		head.Flags |= overlay.Rebased
		p.updated = overlay.Compose(p.updated, []overlay.Entry{head})
	}
	if changed(j.entries, j.repo.Common+"/logs/refs/stash") == nil || j.Undo || p.isSwitch {
		return nil
	}
	s, err = j.newBaseChange(overlay.Compose(j.entries, p.updated), commit, p.real.Commit)
	p.updated = overlay.Compose(p.updated, s.unstashed())
	return err
}

// lastIncluded returns the last of the user's commits that the workspace's HEAD includes. included is the commit that a
// step has recorded as such, or "".
func (j *job) lastIncluded(p *positions, included string) (string, error) {
	h := j.history(j.repo.Common)
	move := j.moveOf(p.task)
	isOnSameBranch := p.task.Branch != "" && p.task.Branch == p.real.Branch
	switch {
	case j.Undo && p.isSwitch && p.task.Target() == p.real.Target():
		// The user has switched back, which has put the files in order, up to where the apply left that branch.
		if move != nil {
			return cmp.Or(ValueOf(move.Before), p.task.Commit), nil
		}
		return p.task.Commit, nil
	case j.Undo, move != nil && move.Before.Unknown:
		return p.base.Commit, nil // the move may have the user's commits, and not their changes
	case p.task.Commit == p.real.Commit:
		return p.task.Commit, nil
	case (isOnSameBranch || !p.isSwitch) && j.userHasBranchWork(p.task):
		return p.task.Commit, nil // as after git switch main
	}
	last := p.base.Commit
	if h.Contains(p.task.Commit, included) {
		last = included // the user may have amended or dropped that commit since
	}
	if p.real.Commit == last {
		return last, nil
	}
	if gitstate.Overtakes(h, p.task.Commit, p.real.Commit, last) {
		return p.real.Commit, nil
	}
	common, err := h.mergeBase(p.task.Commit, p.real.Commit)
	if common == "" || h.Contains(last, common) {
		return last, err
	}
	return common, nil
}

// userHasBranchWork reports whether the user's branch already has all that the task did to the branch which at names.
func (j *job) userHasBranchWork(at gitstate.HEAD) bool {
	move := j.moveOf(at)
	if move == nil {
		return at.Branch != ""
	}
	real, _ := j.dir(j.repo.Common).Read(at.Branch) // the merge reports one that can't be read
	users := real.Value(at.Branch)
	h := j.history(j.repo.Common)
	hasAdded := h.Contains(at.Commit, ValueOf(move.Before))
	if !move.Before.Mode.Exists() {
		hasAdded = !h.Contains(HEADOf(overlay.Find(j.entries, j.repo.Dir+"/HEAD").Before).Commit, at.Commit)
	}
	return users == at.Commit || hasAdded && h.Contains(users, at.Commit)
}

// BaseUpdate moves the base of a still workspace's files to the last of the user's commits that the workspace's HEAD
// includes. It also says whether the workspace can follow the user's files again.
type BaseUpdate struct {
	// Entries replace some of the workspace's entries, and add others. Each file's Before is the ground's new version.
	Entries []overlay.Entry
	// HasRejoined means that the workspace is on the user's branch again, with no commit that the user lacks.
	HasRejoined bool
	// MayFollow is HasRejoined, except where the user may have switched to the task's commit only to look at it.
	MayFollow bool
	// Apart has the paths at which the user's commit differs from the ground's new commit.
	Apart map[string]bool
	// Shelved names the files with edits that the task has committed, and that the user has stashed since.
	Shelved []string

	base, task, real gitstate.HEAD
}

// FindBaseUpdate returns the base update of a workspace. The result is zero unless the workspace stands still.
func FindBaseUpdate(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, ground Ground) (BaseUpdate, error) {
	j, done := newJob(ctx, r, entries, Options{Ground: ground})
	defer done()
	p := j.findPositions()
	if p == nil || p.broken != nil {
		return BaseUpdate{}, cmp.Or(p, &positions{}).broken
	}
	a := BaseUpdate{Entries: p.updated, Apart: map[string]bool{}, base: p.base, task: p.task, real: p.real}
	a.Shelved = p.shelved
	a.HasRejoined = p.task.Branch != "" && p.task.Branch == p.real.Branch && p.base.Commit == p.task.Commit &&
		j.userHasBranchWork(p.task)
	a.MayFollow = a.HasRejoined && (p.task != p.real || !p.isSwitch && j.moveOf(p.task) == nil)
	change, err := j.history(r.Common).compare(p.base.Commit, p.real.Commit)
	for _, name := range change.names {
		a.Apart[r.Top+"/"+name] = true
	}
	return a, err
}

// MayHaveRejoined reports whether a workspace whose task has moved HEAD might be on the user's branch again, with no
// commit that the user lacks. users is the user's HEAD. It starts no git, so only false is certain; after true,
// FindBaseUpdate gives the answer in BaseUpdate.HasRejoined.
func MayHaveRejoined(r gitrepo.Repo, entries []overlay.Entry, users gitstate.HEAD) bool {
	head := MovedHEAD(r, entries)
	if head == nil || users.Branch == "" || HEADOf(head.After).Branch != users.Branch {
		return false
	}
	move := changed(entries, r.Common+"/"+users.Branch)
	return move == nil || ValueOf(move.Before) != users.Commit
}

// Rejoining returns entries that cancel the workspace's changes to HEAD and, if it has rejoined, to HEAD's branch.
func (a BaseUpdate) Rejoining(r gitrepo.Repo) []overlay.Entry {
	parts := []overlay.Entry{Part(r.Dir+"/HEAD", a.real.Part(), a.real.Part())}
	if a.HasRejoined {
		parts = append(parts, Part(r.Common+"/"+a.task.Branch, a.task.Commit+"\n", a.task.Commit+"\n"))
	}
	for i := range parts {
		parts[i].Flags |= overlay.Rebased
	}
	overlay.Sort(parts)
	return parts
}

// Over returns the ground as the base update leaves it. old is the ground so far, and may be nil.
func (a BaseUpdate) Over(old Ground) Ground {
	if len(a.Entries) == 0 {
		return old
	}
	return func(path string) (overlay.Version, bool, error) {
		if e := overlay.Find(a.Entries, path); e != nil && !e.Before.Unknown {
			return e.Before, true, nil
		}
		if old == nil {
			return overlay.Version{}, false, nil
		}
		return old(path)
	}
}

// IsElsewhere reports whether the user's HEAD differs from the workspace's.
func (a BaseUpdate) IsElsewhere() bool { return a.task != a.real }
