package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/format/diff"
)

// Git keeps the list of stashes as the reflog of refs/stash. The ref itself only names the newest stash.
const (
	stashRef = "refs/stash"
	stashLog = "logs/refs/stash"
)

// StashParts names the parts that hold the stashes.
var StashParts = []string{stashRef, stashLog}

// Stashes returns the commits of the stashes.
func (v State) Stashes() []string {
	commits := []string{v.Value(stashRef)}
	for line := range strings.Lines(v[stashLog]) {
		commits = append(commits, loggedTarget(line))
	}
	slices.Sort(commits)
	return slices.DeleteFunc(slices.Compact(commits), func(name string) bool { return !IsObjectName(name) })
}

// WithoutStashes returns the StashParts of a state from which some stashes have been dropped.
func (v State) WithoutStashes(commits []string) State {
	if len(commits) == 0 {
		return v
	}
	lines := slices.Collect(strings.Lines(v[stashLog]))
	lines = slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(commits, loggedTarget(line)) })
	rechain(lines)
	left := State{}
	if len(lines) > 0 {
		left[stashLog] = strings.Join(lines, "")
		left.SetValue(stashRef, LastLogged(left[stashLog]))
	}
	return left
}

// mergeStash merges the list of stashes, and points refs/stash at the newest stash of the merged list.
func (m *merger) mergeStash() {
	if !m.isChanged(stashLog) {
		return
	}
	const why = "you have a stash that the task lacks, and ws can't tell whether it dropped that"
	isInDoubt := m.base[stashLog] == Unknown && len(LinesAdded(m.task[stashLog], m.real[stashLog])) > 0
	if isInDoubt && m.Prefer(stashLog) == diff.Neither {
		m.conflict(stashLog, why) // either preference keeps all the stashes
	}
	isOnlyInRef := m.real[stashLog] == "" && m.real.Has(stashRef) && !agree(m.base, m.real, stashRef)
	if isOnlyInRef && !m.settle(stashLog, "it would replace your stash, which git reflog expire has left unlisted") {
		return
	}
	m.mergeLog(stashLog)
	if agree(m.State, m.real, stashLog) || !m.stashFollowsLog() {
		return
	}
	move := Move{stashRef, m.real.Value(stashRef), LastLogged(m.State[stashLog])}
	onlyExpired := m.task[stashLog] == "" && !m.isChanged(stashRef) && move.New == ""
	if move.Old != move.New && !onlyExpired {
		m.State.SetValue(stashRef, move.New)
		m.Moves = append(m.Moves, move)
	}
}

// stashFollowsLog reports whether the list of stashes decides the value of refs/stash. git reflog expire can empty the
// list and leave the ref. The ref is then all that keeps the last stash, and is merged like any other ref.
func (m *merger) stashFollowsLog() bool {
	if !m.isChanged(stashLog) {
		return m.real[stashLog] != ""
	}
	return m.task[stashLog] != "" || !m.isChanged(stashRef) || !m.task.Has(stashRef)
}

// rechain makes each line's OLD the NEW of the line before. Git finds stash@{1} by the OLD of stash@{0},
// so a gap would have it apply or drop the wrong stash.
func rechain(lines []string) {
	previous := ""
	for i, line := range lines {
		if i == 0 {
			previous = strings.Repeat("0", len(loggedTarget(line)))
		}
		lines[i] = previous + " " + keyOf(line)
		previous = loggedTarget(line)
	}
}
