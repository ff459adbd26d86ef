//go:build unix

package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/overlay"
)

const stashRef = "refs/stash"

// mergeStash merges the stash's log, and has the ref follow it.
func (m *merger) mergeStash() error {
	log := overlay.Find(m.logs, m.dir+"/logs/"+stashRef)
	ref := m.dir + factMark + stashRef
	if log == nil {
		// The log decides the stash. The task has left that alone, so an entry for the ref is
		// stale, unless the stash has no log and is as the task found it.
		hasLog := m.stores.at(m.dir).has("logs/" + stashRef)
		real, _, err := m.stores.at(m.dir).ref(stashRef)
		m.refs = slices.DeleteFunc(m.refs, func(e overlay.Entry) bool {
			return e.Path == ref && (hasLog || e.Before.Mode.Exists() && value(e.Before) != real)
		})
		return err
	}
	move := overlay.Find(m.refs, ref)
	if log.Before.Unknown {
		log.Before = m.stashBase(*log, move)
	}
	err := m.reflog(*log)
	merged, changed := m.out[log.Path]
	// After git reflog expire, the ref outlives its log. It is then all that keeps the last stash.
	if lastLogged(log.After) == "" {
		if move != nil && move.After.Mode.Exists() {
			return err // it moves as any other ref would
		}
		if move == nil && lastLogged(merged.After) == "" {
			changed = false
		}
	}
	m.refs = slices.DeleteFunc(m.refs, func(e overlay.Entry) bool { return e.Path == ref })
	if changed {
		m.refs = append(m.refs, overlay.Entry{Path: ref}) // with no value, which is to come from the log
	}
	return err
}

// stashBase works out the log that the task found, from the stash that was then on top.
// move is the task's change to the stash's ref, or nil.
func (m *merger) stashBase(log overlay.Entry, move *overlay.Entry) overlay.Version {
	top := lastLogged(log.After)
	if move != nil {
		top = value(move.Before)
	}
	real, _, _ := m.real(log.Path, overlay.Version{}) // reflog reports what can't be read
	lines, _, _ := readLog(real)
	at := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(logKey(line), top) })
	if top == "" || at < 0 {
		return log.Before
	}
	// The task may have dropped an older stash that it lacks. But git stash store can put
	// the top one back above newer stashes, and then the task has never seen those.
	_, inTasks, _ := readLog(log.After)
	isMissing := func(line string) bool { return inTasks[logKey(line)] == 0 }
	const why = "you have a stash that the task lacks, and ws can't tell whether it dropped that"
	older := lines[:at]
	if slices.ContainsFunc(older, isMissing) && !m.settle(log.Path, why) {
		older = slices.DeleteFunc(slices.Clone(older), isMissing)
	}
	return holding(strings.Join(older, "") + lines[at])
}
