package gitmerge

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Step is the files that one step changed, with what it takes to know those that it left alone.
type Step struct {
	Entries []overlay.Entry
	// Found returns what the view held at a path when the step began.
	Found func(path string) overlay.Version
	// Pending returns the workspace's entries as of then, with its catch-up.
	Pending func() []overlay.Entry
	// Frozen returns the user's state that the view was made from.
	Frozen func() gitdir.Layered
	// HasChanged reports whether a change to the real file at a path can have shown through to the task.
	HasChanged func(path string) bool
}

// Sealed is a step's entries, parted.
type Sealed struct {
	// Changes are the step itself: its entries outside git's state, and one for each part of that which it changed.
	Changes []overlay.Entry
	// Storage is the files that hold the state now, which only the view needs.
	Storage []overlay.Entry
	// ShownThrough are saves of the user's that showed through to a still workspace, and that its task has staged.
	// They must become part of its ground, or the task's next commit would take them back.
	ShownThrough []overlay.Entry
}

// Seal parts a step's entries.
func Seal(r gitrepo.Repo, s Step) Sealed {
	s.Pending = sync.OnceValue(s.Pending)
	s.Frozen = sync.OnceValue(s.Frozen)
	dropped := map[string]bool{}
	var parts, storage []overlay.Entry
	exists := func(path string) bool { return s.Found(path).Mode.Exists() }
	for _, repo := range repositoriesIn(r, s.Entries, exists) {
		p := newParting(repo, func(worktree string) bool { return s.isReal(repo.path + "/" + worktree) }, s.found)
		for _, m := range repo.members {
			dropped[m.Path] = m.kind() == gitdir.Fleeting && !m.Before.Mode.Exists() || isAgentsNote(m)
		}
		own, err := p.parts(headsOf(r, repo.path)...)
		if err != nil {
			continue // the files stay changes, and Resolve refuses them with the reason
		}
		s.doubtRacedRefs(p, own)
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
	sealed := s.noteStanding(r, changes)
	sealed.Storage = storage
	return sealed
}

func (s Step) found(path string, e *overlay.Entry) overlay.Version {
	if e != nil {
		return e.Before
	}
	return s.Found(path)
}

// isReal reports whether a worktree's directory, given with its last slash, is the user's and not a task's making.
func (s Step) isReal(dir string) bool {
	if pending := overlay.Find(s.Pending(), dir+"HEAD"); pending != nil {
		return pending.IsVirtual()
	}
	head := s.found(dir+"HEAD", overlay.Find(s.Entries, dir+"HEAD"))
	return head.Mode.Exists() || head.Unknown
}

// headsOf names the project's HEAD and index, if they are in a repository. Any move of its branch moves that HEAD.
func headsOf(r gitrepo.Repo, path string) []string {
	if common, worktree := gitdir.CommonOf(r.Dir); r.Top != "" && common == path {
		return []string{worktree + "HEAD", worktree + "index"}
	}
	return nil
}

// isAgentsNote reports whether an entry makes the file in which opencode remembers the repository's first commit.
func isAgentsNote(m member) bool {
	return m.name == m.worktree()+"opencode" && !m.Before.Mode.Exists() && m.After.Mode.IsRegular()
}

// doubtRacedRefs is for a repository that ws learns of only when a task changes it, such as a clone in an ignored
// directory. That was not frozen, so the task's git gc may have packed a ref that the user moved meanwhile.
func (s Step) doubtRacedRefs(p parting, parts []overlay.Entry) {
	isPacking := func(m member) bool { return m.name == "packed-refs" }
	if !slices.ContainsFunc(p.storage, isPacking) || overlay.Find(s.Frozen(), p.path+"/HEAD") != nil {
		return
	}
	for i := range parts {
		if fsx.Beneath(parts[i].Path, p.path+"/refs") && s.HasChanged(parts[i].Path) {
			doubt(&parts[i])
		}
	}
}

// doubt makes the move of a ref a conflict, unless the user has it at the same commit.
func doubt(move *overlay.Entry) {
	move.Before = overlay.Version{Unknown: true}
	move.Flags |= overlay.Rebased
}

// noteStanding adds to a step's changes what a workspace that stands still needs. See still.go.
func (s Step) noteStanding(r gitrepo.Repo, changes []overlay.Entry) Sealed {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // a task's object may be a FIFO
	defer cancel()
	all := overlay.Compose(s.Pending(), changes)
	h := newHistory(ctx, r, r.Common, all)
	defer h.close()
	s.takeInUsersMoves(r, h, changes)
	wasStill := WhyStill(r, s.Pending()) != ""
	if !wasStill && WhyStill(r, changes) == "" {
		return Sealed{Changes: changes}
	}
	if !wasStill {
		changes = overlay.Compose(changes, s.ownParts(r, changes))
	}
	head := overlay.Find(changes, r.Dir+"/HEAD")
	if head != nil && !wasStill {
		head.Flags |= overlay.Rebased // an earlier time of standing still says nothing about this one
	}
	if head != nil && !head.Unchanged() {
		s.noteTakenIn(r, h, head)
	}
	return Sealed{Changes: changes, ShownThrough: s.judgeGlimpses(r, h, changes)}
}

// usersHead returns the user's HEAD as of when the view was frozen.
func (s Step) usersHead(r gitrepo.Repo) gitstate.HEAD {
	common, worktree := gitdir.CommonOf(r.Dir)
	head, _ := gitdir.Open(s.Frozen(), common).HEAD(worktree) // then nothing is noted
	return head
}

// groundHead returns the base that HEAD has once a step's entry for it, which may be nil, is added to the workspace's.
func (s Step) groundHead(r gitrepo.Repo, head *overlay.Entry) overlay.Version {
	earlier := overlay.Find(s.Pending(), r.Dir+"/HEAD")
	if earlier != nil && (head == nil || head.Flags&overlay.Rebased == 0) {
		return earlier.Before
	}
	return cmp.Or(head, &overlay.Entry{}).Before
}

// noteTakenIn notes in the base of HEAD the last of the user's commits that a step has taken in.
// Later on, the user may have dropped that commit, and nothing would tell that it was theirs.
func (s Step) noteTakenIn(r gitrepo.Repo, h *history, head *overlay.Entry) {
	base, users := s.groundHead(r, head), s.usersHead(r).Commit
	if users == HeadOf(base).Commit {
		return
	}
	common := h.MergeBase(HeadOf(head.After).Commit, users)
	if common != "" && !h.Contains(HeadOf(head.Before).Commit, common) && !h.Contains(HeadOf(base).Commit, common) {
		head.Before = withTakenIn(base, common)
		head.Flags |= overlay.Rebased
	}
}

// takeInUsersMoves looks for branches that a step has rebased onto the user's commit. That commit becomes the base
// of the move, so that a later replay leaves it out if the user has amended or dropped it.
func (s Step) takeInUsersMoves(r gitrepo.Repo, h *history, changes []overlay.Entry) {
	moves := overlay.Beneath(changes, r.Common+"/refs/heads")
	for i := range moves {
		move := &moves[i]
		earlier := changed(s.Pending(), move.Path)
		if earlier == nil || !move.IsVirtual() || move.Flags&overlay.Rebased != 0 {
			continue
		}
		branch := move.Path[len(r.Common)+1:]
		frozen, _ := gitdir.Open(s.Frozen(), r.Common).Read(branch) // then the move keeps its base
		base, users := ValueOf(earlier.Before), frozen.Value(branch)
		if base == "" || users == "" || users == base {
			continue
		}
		// If the user's line has commits of the task's, those must stay the task's too.
		hasNoneOfTasks := h.Contains(base, h.MergeBase(users, ValueOf(earlier.After)))
		if hasNoneOfTasks && gitstate.Overtakes(h, ValueOf(move.After), users, base) {
			move.Before = Part("", users+"\n", "").Before
			move.Flags |= overlay.Rebased
		}
	}
}
