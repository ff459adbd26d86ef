//go:build unix

package gitstate

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// A branch that both sides have moved is a conflict, unless one side has taken in what the other did.

// overtakes reports whether the task has taken in what the user did to a ref that both moved from base.
// If the user went back, that is so only if the task has left base behind too.
func (h *history) overtakes(theirs, mine, base string) bool {
	return h.contains(theirs, mine) && (!h.contains(base, mine) || !h.contains(theirs, base))
}

// supersedes reports whether the user's ref has all the commits that the task added to it.
func (h *history) supersedes(mine, theirs, base string) bool {
	return h.contains(mine, theirs) && !h.contains(base, theirs)
}

// forkOf returns the commit that the task's move of a branch starts from; "" if it has
// nothing to do with the user's. Two new branches may share a name by chance. They are
// one if the user's has a commit that the task's got after it was made.
func (j *job) forkOf(entries []overlay.Entry, ref RefChange, base overlay.Version) string {
	if base.Unknown || base.Mode.Exists() {
		return value(base)
	}
	log := overlay.Find(entries, ref.Dir+"/logs/"+ref.Name)
	if log == nil || !IsObjectName(ref.Old) || !IsObjectName(ref.New) {
		return ""
	}
	lines, _, _ := readLog(log.After) // reflog reports what can't be read
	if len(lines) == 0 {
		return ""
	}
	h := j.history(j.repo.storeOf(ref.Dir))
	common, _ := h.mergeBase(ref.Old, ref.New) // without one, they are a conflict
	madeAt, _, _ := strings.Cut(logKey(lines[0]), " ")
	wasPulled := strings.HasSuffix(lines[0], "\t"+pullMessage+"\n") // it arrived with all its commits
	if h.contains(madeAt, common) && !wasPulled {
		return ""
	}
	return common
}

// takeInUsersMoves looks for branches that a step has rebased onto the user's commit. That commit
// becomes the base of the move, so that a later replay leaves it out if the user has amended or dropped it.
func (s step) takeInUsersMoves(r Repo, facts []overlay.Entry) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // a task's object may be a FIFO
	defer cancel()
	var j *job
	for i := range facts {
		move := &facts[i]
		dir, name := factName(*move)
		earlier := changed(s.prior, move.Path)
		if dir != r.Common || !fsx.Beneath(name, "refs/heads") || earlier == nil || move.Flags&overlay.Rebased != 0 {
			continue
		}
		base := value(earlier.Before)
		for _, mine := range s.usersValues(dir, name, facts) {
			if base == "" || mine == base {
				continue
			}
			if j == nil {
				j = r.newJob(ctx, overlay.Compose(s.prior, s.entries), Options{})
				defer j.close()
			}
			h := j.history(dir)
			isFurther := move.Flags&overlay.Rebased == 0 || h.contains(mine, value(move.Before))
			// If the user's line has commits of the task's, those must stay the task's too.
			common, _ := h.mergeBase(mine, value(earlier.After))
			if isFurther && h.contains(base, common) && h.overtakes(value(move.After), mine, base) {
				move.Before = oneLine(mine)
				move.Flags |= overlay.Rebased
			}
		}
	}
}

// syncAction starts the lines that ws sync leaves in a branch's log, and is followed by the commit that it builds on.
const syncAction = "\tws sync on "

// usersValues returns where the user has a branch, and where they had it when the step
// replayed commits on it, if it did. They may have dropped that commit meanwhile.
func (s step) usersValues(dir, branch string, facts []overlay.Entry) (commits []string) {
	mine, _, err := refStores{}.at(dir).ref(branch)
	if err != nil || mine == "" {
		return nil
	}
	commits = []string{mine}
	log := overlay.Find(s.entries, dir+"/logs/"+branch)
	isLog := func(e overlay.Entry) bool { return e.Path == dir+factMark+"logs/"+branch }
	if at := slices.IndexFunc(facts, isLog); at >= 0 {
		log = &facts[at]
	}
	if log == nil {
		return commits
	}
	for _, line := range linesOnlyIn(log.After, log.Before) {
		_, rest, _ := strings.Cut(line, syncAction)
		if len(rest) > len(mine) && IsObjectName(rest[:len(mine)]) {
			commits = append(commits, rest[:len(mine)])
		}
	}
	return commits
}
