//go:build unix

package gitstate

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// What the user does during a run can show through an overlay piece by piece, before ws has passed on
// the whole. A commit that the task makes from such a mix may take back one of the user's.

// doubt makes the move of a branch a conflict.
func doubt(move *overlay.Entry) {
	move.Before = overlay.Version{Unknown: true}
	move.Flags |= overlay.Rebased
}

// doubtGlimpses marks as unknown the base of a branch that the task moved from a commit which its view
// did not begin with. The user's commit showed through, and the task's index may be older than that.
func (s step) doubtGlimpses(moves []overlay.Entry) []overlay.Entry {
	for i := range moves {
		dir, name := factName(moves[i])
		log := overlay.Find(s.entries, dir+"/logs/"+name)
		if log == nil || !fsx.Beneath(name, "refs/heads") || !moves[i].Before.Mode.Exists() {
			continue
		}
		real, _, _ := overlay.Real(log.Path, log.Before) // then all lines count as the task's
		_, usersLines, _ := readLog(real)
		own := slices.DeleteFunc(
			linesOnlyIn(log.After, log.Before),
			func(line string) bool { return usersLines[logKey(line)] > 0 },
		)
		if len(own) == 0 {
			continue
		}
		from := loggedObjects(own[0])[0]
		startsThere := func(line string) bool { return strings.HasPrefix(logKey(line), from) }
		wasUsers := slices.ContainsFunc(linesOnlyIn(real, log.Before), startsThere)
		if from != value(moves[i].Before) && wasUsers {
			doubt(&moves[i])
		}
	}
	return moves
}

// doubtMixedCommits doubts the task's branch if the user has switched to another, and
// the task has committed files of that one, as git commit -a would.
func (s step) doubtMixedCommits(r Repo, facts []overlay.Entry) {
	if overlay.Find(s.entries, r.Dir+"/index") == nil || !s.mayHaveSwitched(r) {
		return
	}
	began, beganErr := snapshot(s.before).position(r)
	ended, endedErr := snapshot(s.after).position(r)
	real, realErr := r.Position()
	if beganErr != nil || endedErr != nil || realErr != nil || real.head() == began.head() {
		return
	}
	move := slices.IndexFunc(facts, func(e overlay.Entry) bool { return e.Path == r.Common+factMark+ended.Branch })
	if move >= 0 && s.hasStagedGlimpse(r) {
		doubt(&facts[move])
	}
}

// mayHaveSwitched reports whether the user may have done so during the run. That their HEAD
// is not the task's says nothing: a workspace can have been on its own line all along.
func (s step) mayHaveSwitched(r Repo) bool {
	isTouched := func(path string) bool { return s.start.Untouched != nil && !s.start.Untouched(path, fsx.Probe(path)) }
	if !r.UsesTables() {
		return isTouched(r.Dir + "/HEAD")
	}
	if !isTouched(r.Dir + "/" + tablesList) {
		return false
	}
	log, _, _ := refStores{}.at(r.Dir).file("logs/HEAD", overlay.Version{}) // without it, there is no telling
	lines, _, _ := readLog(log)
	return len(lines) > 0 && strings.Contains(lines[len(lines)-1], "\tcheckout: moving from ")
}

// hasStagedGlimpse reports whether the task may have staged a change of the user's that had not been passed on.
func (s step) hasStagedGlimpse(r Repo) bool {
	read := indexReader(r.Dir, s.entries, s.prior)
	before, beforeErr := read(s.before(r.Dir + "/index"))
	after, afterErr := read(s.after(r.Dir + "/index"))
	if beforeErr != nil || afterErr != nil {
		return false // the index is a conflict then
	}
	users, _ := r.Index() // likewise
	naming := sync.OnceValue(func() Naming { return r.Naming(context.Background()) })
	for _, name := range Differences(before, after) {
		path := r.Top + "/" + name
		if !s.mayHaveSeenChange(path) {
			continue
		}
		own := overlay.Find(s.entries, path)
		if own != nil && mayRestOnReal(*own) {
			return true
		}
		isUsers := slices.EqualFunc(after.Lookup(name), users.Lookup(name), sameMeaning)
		if own == nil && isUsers && !stages(naming(), after.Lookup(name), s.before(path)) {
			return true
		}
	}
	return false
}

// mayRestOnReal reports whether the task wrote a file after the user had changed it from its base.
func mayRestOnReal(own overlay.Entry) bool {
	real, st, err := overlay.Real(own.Path, own.Before)
	if err != nil || !real.Mode.IsRegular() || !own.After.Mode.IsRegular() {
		return false
	}
	return !real.SameContent(own.Before) && st.Ctime <= own.After.Mtime
}

// stages reports whether the entries of one path are known to hold a version.
func stages(naming Naming, staged []IndexEntry, v overlay.Version) bool {
	if v.Unknown || len(staged) == 0 {
		return !v.Unknown && !v.Mode.Exists()
	}
	object, err := naming.Blob(v)
	return err == nil && object == hex.EncodeToString([]byte(staged[0].Object))
}
