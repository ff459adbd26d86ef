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

// takeInUsersMoves makes the user's commit the base of each branch that a step has put on top of it, as a
// replay does. That commit is then never taken for the task's, even if the user goes on to amend or drop it.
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
		mine, _, err := refStores{}.at(dir).ref(name)
		if err != nil || mine == "" || mine == value(earlier.Before) {
			continue
		}
		if j == nil {
			all := overlay.Compose(s.prior, overlay.Compose(s.entries, slices.Clone(facts)))
			j = r.newJob(ctx, all, Options{})
			defer j.close()
		}
		ref := RefChange{dir, name, mine, value(move.After)}
		isRelated := j.forkOf(j.tablesAsFiles(j.entries), ref, earlier.Before) != ""
		h := j.history(dir)
		if isRelated && h.overtakes(ref.New, mine, value(earlier.Before)) && !h.contains(value(move.Before), mine) {
			move.Before = oneLine(mine)
			move.Flags |= overlay.Rebased
		}
	}
}
