//go:build unix

package gitmerge

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitview"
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
	// HasChanged reports whether the real file at a path may have changed under the view. Only what is not frozen can.
	HasChanged func(path string) bool
}

// Seal parts a step's entries. changes is the step itself: its entries outside git's state, and one for each part
// of that state which it changed. storage is the files that hold the state now, which only the view needs.
func Seal(r gitrepo.Repo, s Step) (changes, storage []overlay.Entry) {
	s.Pending = sync.OnceValue(s.Pending)
	s.Frozen = sync.OnceValue(s.Frozen)
	dropped := map[string]bool{}
	var parts []overlay.Entry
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
	changes = overlay.Compose(without(s.Entries, dropped), parts)
	if r.Top != "" {
		s.noteLine(r, changes)
	}
	return changes, storage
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

// noteLine adds to a step's changes what a workspace on its own line needs. See line.go.
func (s Step) noteLine(r gitrepo.Repo, changes []overlay.Entry) {
	head := overlay.Find(changes, r.Dir+"/HEAD")
	if head != nil && head.IsVirtual() && changed(s.Pending(), head.Path) == nil {
		head.Flags |= overlay.Rebased // a line that came back to its start says nothing about this one
	}
	s.markTouches(r, changes)
	s.takeInUsersMoves(r, changes)
	if head != nil && head.IsVirtual() {
		s.doubtMixedCommit(r, changes, HeadOf(head.After).Branch)
	}
}

// takeInUsersMoves looks for branches that a step has rebased onto the user's commit. That commit becomes the base
// of the move, so that a later replay leaves it out if the user has amended or dropped it.
func (s Step) takeInUsersMoves(r gitrepo.Repo, changes []overlay.Entry) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // a task's object may be a FIFO
	defer cancel()
	var h *history
	moves := overlay.Beneath(changes, r.Common+"/refs/heads")
	for i := range moves {
		move := &moves[i]
		earlier := changed(s.Pending(), move.Path)
		if earlier == nil || !move.IsVirtual() || move.Flags&overlay.Rebased != 0 {
			continue
		}
		base := ValueOf(earlier.Before)
		for _, users := range s.usersValues(r, move.Path[len(r.Common)+1:], changes) {
			if base == "" || users == base {
				continue
			}
			if h == nil {
				h = newHistory(ctx, r, r.Common, overlay.Compose(s.Pending(), changes))
				defer h.close()
			}
			isFurther := move.Flags&overlay.Rebased == 0 || h.Contains(users, ValueOf(move.Before))
			// If the user's line has commits of the task's, those must stay the task's too.
			hasNoneOfTasks := h.Contains(base, h.MergeBase(users, ValueOf(earlier.After)))
			if isFurther && hasNoneOfTasks && gitview.Overtakes(h, ValueOf(move.After), users, base) {
				move.Before = Part("", users+"\n", "").Before
				move.Flags |= overlay.Rebased
			}
		}
	}
}

// syncAction starts the lines that ws sync leaves in a branch's log, and is followed by the commit that it builds on.
const syncAction = "\tws sync on "

// usersValues returns where the user had a branch when the view was frozen, and when the step replayed commits on it.
func (s Step) usersValues(r gitrepo.Repo, branch string, changes []overlay.Entry) (commits []string) {
	frozen, _ := gitdir.Open(s.Frozen(), r.Common).Read(branch) // then the move keeps its base
	users := frozen.Value(branch)
	if users == "" {
		return nil
	}
	commits = []string{users}
	log := cmp.Or(overlay.Find(changes, r.Common+"/logs/"+branch), &overlay.Entry{})
	for _, line := range gitview.LinesAdded(contentOf(log.Before), contentOf(log.After)) {
		_, rest, _ := strings.Cut(line, syncAction)
		if len(rest) > len(users) && gitview.IsObjectName(rest[:len(users)]) {
			commits = append(commits, rest[:len(users)])
		}
	}
	return commits
}
