package gitmerge

import (
	"strings"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// The user keeps working while a workspace stands still, so the ground's commit may no longer be the right base for a
// merge of the working files. Before that merge, the base is changed (basechange.go) up to twice:
//
// The base update (baseupdate.go) moves the base to the last of the user's commits that the task's HEAD includes, as
// after a rebase. What came with those commits is then no change of the task's.
//
// The switch (switch.go) moves the base to the commit that the user is on, if the apply takes the user from there to
// the task's commit. The user's later commits then leave the files, as with git switch.
//
// A base update may be stored in the workspace. A switch never is: if its files were applied without its HEAD, they
// would revert the user's commits.

// positions says where the task and the user have got to in a still workspace, and holds the changes of base that
// follow.
type positions struct {
	base, task gitstate.HEAD // the ground's HEAD, after any base update; and the workspace's
	real       gitstate.HEAD
	isSwitch   bool  // the task has switched, and not only moved its branch
	broken     error // why the commits can't be compared

	updated, switched []overlay.Entry // the entries that the base update and the switch replace or add
	shelved           []string        // the files whose bases the base update rids of shelved edits (shelved.go)
	names             []string        // the files that the switch changes, sorted
	edited            map[string]bool // by path, which of those files have uncommitted edits of the user's
}

// The base of HEAD's entry may have one of these lines after the HEAD part itself.
const (
	// AnchorMark makes the base differ from a HEAD at the same commit, so that the entry stays a change.
	AnchorMark = "anchor\n"
	// includedMark is followed by the last of the user's commits that the task's HEAD includes.
	includedMark = "has "
)

// HEADEntry returns the entry for a HEAD that a task has moved from began to at.
func HEADEntry(r gitrepo.Repo, began, at gitstate.HEAD) overlay.Entry {
	return Part(r.Dir+"/HEAD", began.Part()+AnchorMark, at.Part())
}

// includedCommit returns the commit that follows includedMark in a base of HEAD; "" if there is none.
func includedCommit(base overlay.Version) string {
	_, commit, _ := strings.Cut(contentOf(base), "\n"+includedMark)
	return strings.TrimSpace(commit)
}

// withIncludedCommit returns a base of HEAD that records commit as included in the task's HEAD.
func withIncludedCommit(base overlay.Version, commit string) overlay.Version {
	return overlay.WithData(0o644, []byte(HEADOf(base).Part()+includedMark+commit+"\n"))
}

// findPositions works out the positions and the base update. It returns nil unless the workspace stands still.
func (j *job) findPositions() *positions {
	head := overlay.Find(j.entries, j.repo.Dir+"/HEAD")
	common, worktree := gitdir.CommonOf(j.repo.Dir)
	if WhyStill(j.repo, j.entries) == "" || head == nil || !head.IsGitPart() || !j.dir(common).Has(worktree) {
		return nil
	}
	p := &positions{base: HEADOf(head.Before), task: HEADOf(head.After)}
	p.isSwitch = p.base.Target() != p.task.Target()
	p.real, p.broken = j.dir(common).HEAD(worktree)
	if first := j.moveOf(p.base); first != nil && p.base.Commit == "" && !j.Undo {
		// The branch only seemed new: the task had deleted it before the user switched to it. The files were those of
		// the branch's old commit.
		p.base.Commit = ValueOf(first.Before)
	}
	if p.broken == nil {
		p.broken = j.ensureIndexEntry(p)
	}
	if p.broken == nil && j.View == nil {
		p.broken = j.updateBase(p, includedCommit(head.Before))
	}
	if p.broken == nil && j.View == nil {
		p.broken = j.shelve(p)
	}
	return p
}

// ensureIndexEntry gives the workspace an entry for the index, which a workspace that an older ws sealed may lack.
func (j *job) ensureIndexEntry(p *positions) error {
	path := j.repo.Dir + "/index"
	if overlay.Find(j.entries, path) != nil {
		return nil
	}
	users, err := j.repo.Index()
	if err != nil {
		return err
	}
	change, err := j.history(j.repo.Common).compare(p.base.Commit, p.real.Commit)
	change.from.TakeFlags(users)
	staged := string(users.Replacing(change.from, change.names).Encode())
	j.entries = overlay.Compose(j.entries, []overlay.Entry{Part(path, staged, staged)})
	return err
}

// moveOf returns the entry that moves the branch which a HEAD names; nil if there is none.
func (j *job) moveOf(head gitstate.HEAD) *overlay.Entry {
	if head.Branch == "" {
		return nil
	}
	return changed(j.entries, j.repo.Common+"/"+head.Branch)
}
