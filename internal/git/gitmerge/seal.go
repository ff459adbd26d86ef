package gitmerge

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Step is the input of Seal: the files that one step changed, and ways to read those that the step left alone.
type Step struct {
	Entries []overlay.Entry
	// Found returns what the view held at a path when the step began.
	Found func(path string) overlay.Version
	// Pending returns the workspace's entries as of when the step began, with those of its catch-up. Their Outline
	// is enough.
	Pending func() []overlay.Entry
	// Frozen returns the user's state that the view was made from.
	Frozen func() gitdir.Layered
	// HasChanged reports whether a change to the real file at a path can have shown through to the task.
	HasChanged func(path string) bool
}

// Sealed is a step's entries, with git's state turned into parts.
type Sealed struct {
	// Changes are what the workspace stores: the step's entries outside git's state, and an entry for each changed
	// part.
	Changes []overlay.Entry
	// Storage is the changed files that hold git's state. Only the view needs them.
	Storage []overlay.Entry
	// ShownThrough are the user's saves that showed through to a still workspace, and that the task has staged. They
	// must become part of the ground, or the task's next commit would revert them.
	ShownThrough []overlay.Entry
}

// Seal replaces a step's changes to the files that hold git's state with changes to parts. It drops the locks that git
// left behind. If the step makes the workspace stand still, Seal adds the parts that the workspace keeps from then on.
func Seal(r gitrepo.Repo, s Step) Sealed {
	s.Pending = sync.OnceValue(s.Pending)
	s.Frozen = sync.OnceValue(s.Frozen)
	dropped := map[string]bool{}
	var parts, storage []overlay.Entry
	exists := func(path string) bool { return s.Found(path).Mode.Exists() }
	for _, repo := range repositoriesIn(r, s.Entries, exists) {
		p := newPartReader(repo, func(worktree string) bool { return s.isReal(repo.path + "/" + worktree) }, s.found)
		for _, m := range repo.repoEntries {
			dropped[m.Path] = m.kind() == gitdir.Fleeting && !m.Before.Mode.Exists() ||
				isOpencodeCache(m) || isTouchedPack(m)
		}
		own, err := p.parts(headsOf(r, repo.path)...)
		if err != nil {
			continue // the files stay changes, and Resolve refuses them with the reason
		}
		s.forgetRacedBases(p, own)
		parts = append(parts, own...)
		for _, m := range p.storage {
			dropped[m.Path] = true
			storage = append(storage, *m.Entry)
		}
	}
	overlay.Sort(parts)
	overlay.Sort(storage)
	changes := overlay.Compose(without(s.Entries, dropped), parts)
	if r.Top == "" || len(parts) == 0 {
		return Sealed{Changes: changes, Storage: storage}
	}
	sealed := s.addStillEntries(r, changes)
	sealed.Storage = storage
	return sealed
}

func (s Step) found(path string, e *overlay.Entry) overlay.Version {
	if e != nil {
		return e.Before
	}
	return s.Found(path)
}

// isReal reports whether a worktree's git directory is the user's, and was not made by a task. dir ends in a slash.
func (s Step) isReal(dir string) bool {
	if pending := overlay.Find(s.Pending(), dir+"HEAD"); pending != nil {
		return pending.IsGitPart()
	}
	head := s.found(dir+"HEAD", overlay.Find(s.Entries, dir+"HEAD"))
	return head.Mode.Exists() || head.Unknown
}

// headsOf names the project's HEAD and index, if they are in the repository at path. Seal always compares those parts,
// because a move of HEAD's branch changes the HEAD part without writing the file.
func headsOf(r gitrepo.Repo, path string) []string {
	if common, worktree := gitdir.CommonOf(r.Dir); r.Top != "" && common == path {
		return []string{worktree + "HEAD", worktree + "index"}
	}
	return nil
}

// isTouchedPack reports whether an entry is a pack to which git has only given a new time, as it does in place of
// storing an object again. The entry would keep a copy of the pack, which is of no use without the pack's index.
func isTouchedPack(m repoEntry) bool {
	return m.kind() == gitdir.Object && strings.HasSuffix(m.name, ".pack") && m.Unchanged()
}

// isOpencodeCache reports whether an entry creates the file in which opencode remembers the repository's first commit.
func isOpencodeCache(m repoEntry) bool {
	return m.name == m.worktree()+"opencode" && !m.Before.Mode.Exists() && m.After.Mode.IsRegular()
}

// forgetRacedBases is for a repository that ws learns of only when a task changes it, such as a clone in an ignored
// directory. Such a repository was not frozen, so the task's git gc may have packed a ref that the user moved
// meanwhile.
func (s Step) forgetRacedBases(p partReader, parts []overlay.Entry) {
	isPacking := func(m repoEntry) bool { return m.name == "packed-refs" }
	if !slices.ContainsFunc(p.storage, isPacking) || overlay.Find(s.Frozen(), p.path+"/HEAD") != nil {
		return
	}
	for i := range parts {
		if fsx.Beneath(parts[i].Path, p.path+"/refs") && s.HasChanged(parts[i].Path) {
			forgetBase(&parts[i])
		}
	}
}

// forgetBase makes the move of a ref a conflict, unless the user has the ref at the same commit.
func forgetBase(move *overlay.Entry) {
	move.Before = overlay.Version{Unknown: true}
	move.Flags |= overlay.Rebased
}

// addStillEntries adds to a step's changes what a workspace that stands still needs. See still.go.
func (s Step) addStillEntries(r gitrepo.Repo, changes []overlay.Entry) Sealed {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // a task's object may be a FIFO
	defer cancel()
	all := overlay.Compose(s.Pending(), changes)
	h := newHistory(ctx, r, r.Common, all)
	defer h.close()
	wasStill := WhyStill(r, s.Pending()) != ""
	beginsStanding := !wasStill && WhyStill(r, changes) != ""
	if beginsStanding {
		changes = overlay.Compose(changes, s.keptParts(r, changes))
	}
	s.replaceOldBases(changes)
	s.updateBranchBases(r, h, changes)
	if !wasStill && !beginsStanding {
		return Sealed{Changes: changes}
	}
	head := overlay.Find(changes, r.Dir+"/HEAD")
	if head != nil && beginsStanding {
		head.Flags |= overlay.Rebased // an earlier time of standing still says nothing about this one
	}
	if head != nil && !head.Unchanged() {
		s.recordIncluded(r, h, head)
	}
	return Sealed{Changes: changes, ShownThrough: s.checkShownThrough(r, h, changes)}
}

// replaceOldBases makes a step's own base count for each part at which the workspace has an entry that changes nothing,
// as from an earlier time of standing still. The view has followed the user there since. With the old base, what the
// user did meanwhile would pass for the task's work, and an apply would bring back a stash that the user has dropped.
func (s Step) replaceOldBases(changes []overlay.Entry) {
	for i := range changes {
		e := &changes[i]
		if !e.IsGitPart() {
			continue
		}
		earlier := overlay.Find(s.Pending(), e.Path)
		if earlier != nil && earlier.Unchanged() && !earlier.After.Same(e.Before) {
			e.Flags |= overlay.Rebased
		}
	}
}

// usersHEAD returns the user's HEAD as of when the view was frozen.
func (s Step) usersHEAD(r gitrepo.Repo) gitstate.HEAD {
	common, worktree := gitdir.CommonOf(r.Dir)
	head, _ := gitdir.Open(s.Frozen(), common).HEAD(worktree) // then nothing is noted
	return head
}

// groundHEAD returns the base that the workspace's HEAD will have once the step is added. head is the step's entry for
// HEAD, and may be nil.
func (s Step) groundHEAD(r gitrepo.Repo, head *overlay.Entry) overlay.Version {
	earlier := overlay.Find(s.Pending(), r.Dir+"/HEAD")
	if earlier != nil && (head == nil || head.Flags&overlay.Rebased == 0) {
		return earlier.Before
	}
	return cmp.Or(head, &overlay.Entry{}).Before
}

// recordIncluded records, in the base of HEAD, the last of the user's commits that the step's HEAD has come to include.
// The user may drop that commit later, and nothing else would then tell that it was the user's.
func (s Step) recordIncluded(r gitrepo.Repo, h *history, head *overlay.Entry) {
	base, users := s.groundHEAD(r, head), s.usersHEAD(r).Commit
	if users == HEADOf(base).Commit {
		return
	}
	common := h.MergeBase(HEADOf(head.After).Commit, users)
	if common != "" && !h.Contains(HEADOf(head.Before).Commit, common) && !h.Contains(HEADOf(base).Commit, common) {
		head.Before = withIncludedCommit(base, common)
		head.Flags |= overlay.Rebased
	}
}

// updateBranchBases looks for branches that the step has rebased onto the user's commit. That commit becomes the base
// of the branch's entry, so that a later replay leaves the commit out if the user has amended or dropped it.
func (s Step) updateBranchBases(r gitrepo.Repo, h *history, changes []overlay.Entry) {
	moves := overlay.Beneath(changes, r.Common+"/refs/heads")
	for i := range moves {
		move := &moves[i]
		earlier := changed(s.Pending(), move.Path)
		if earlier == nil || !move.IsGitPart() || move.Flags&overlay.Rebased != 0 {
			continue
		}
		branch := move.Path[len(r.Common)+1:]
		frozen, _ := gitdir.Open(s.Frozen(), r.Common).Read(branch) // then the move keeps its base
		base, users := ValueOf(earlier.Before), frozen.Value(branch)
		if base == "" || users == "" || users == base {
			continue
		}
		// If the user's branch has commits of the task's, those commits must still count as the task's.
		hasNoneOfTasks := h.Contains(base, h.MergeBase(users, ValueOf(earlier.After)))
		if hasNoneOfTasks && gitstate.Overtakes(h, ValueOf(move.After), users, base) {
			move.Before = Part("", users+"\n", "").Before
			move.Flags |= overlay.Rebased
		}
	}
}
