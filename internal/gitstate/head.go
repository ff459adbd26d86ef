//go:build unix

package gitstate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/overlay"
)

// head switches HEAD, given the refs that are to move. It reports whether HEAD
// stays as the user has it instead.
func (m *merger) head(moves []RefChange) (stays bool, _ error) {
	e := overlay.Find(m.all, m.dir+"/HEAD")
	if e == nil || e.Unchanged() {
		return false, nil
	}
	now, _, err := m.real(e.Path, e.Before)
	if err != nil || now.SameContent(e.After) {
		return false, err
	}
	if !now.SameContent(e.Before) {
		takeTheirs := m.settle(e.Path, "you and the task both switched HEAD")
		if !takeTheirs {
			return true, nil
		}
	}
	why, err := m.whyNotSwitch(e, moves)
	if err != nil {
		return false, err
	}
	if why != "" {
		m.refuse(e.Path, why)
		return m.Prefer(e.Path) == diff.Mine, nil
	}
	change := RefChange{m.dir, "HEAD", value(now), value(e.After)}
	m.Refs = append(m.Refs, change)
	m.override(change, value(e.Before))
	if l := m.ownLine(); l != nil {
		m.records = append(m.records, fact(m.dir, positionFact, l.real.String(), l.at.String())) // for an undo
	}
	m.lock(e.Path)
	return false, m.write(e.Path, e.After)
}

// whyNotSwitch says why HEAD can't be given its new value; "" if it can. The
// workspace's files and index were made for one commit, and would pass for changes to any other.
func (m *merger) whyNotSwitch(head *overlay.Entry, moves []RefChange) (string, error) {
	if l := m.ownLine(); l != nil && l.broken != nil {
		return "ws can't tell what the switch would do to your files: " + l.broken.Error(), nil
	}
	branch, symbolic := strings.CutPrefix(value(head.After), "ref: ")
	if busy := m.inProgress(); busy != "" {
		return "it would switch in the middle of your " + busy + "; finish or abort that first", nil
	}
	if !symbolic && !m.require(branch) {
		return objectsGone, nil
	}
	isDummy := branch == "refs/heads/.invalid" // the file that a reftable repository has for old programs
	if !head.After.Mode.IsLink() && !isDummy && !IsObjectName(branch) && !validRef(branch) {
		return "it would name neither a branch nor a commit", nil
	}
	if !symbolic || !validRef(branch) {
		return "", nil
	}
	if m.heldElsewhere(branch) {
		return "it would switch to " + branch + ", which you have checked out in another worktree", nil
	}
	target, written, err := m.plannedRef(branch, moves)
	if err != nil {
		return "", err
	}
	expected, known := m.checkedOut(branch)
	// Without a log, all there is to go by is whether the branch was written after the task switched.
	switched := max(head.Before.Mtime, head.After.Mtime)
	switch {
	case known && target == expected:
		return "", nil
	case !known && target != "" && written <= switched:
		return "", nil
	case !known && target == "" && m.unborn():
		return "", nil // before the first commit, no branch exists
	case target == "":
		return "it would switch to " + branch + ", which you have deleted", nil
	}
	return "it would switch to " + branch + ", which you have moved", nil
}

// inProgress names what the user has half done, which git switch would stop for; "" if there is nothing.
func (m *merger) inProgress() string {
	states := [][2]string{
		{"MERGE_HEAD", "merge"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},
		{"rebase-merge/head-name", "rebase"}, {"rebase-apply/next", "rebase or git am"},
	}
	for _, state := range states {
		if m.stores.at(m.dir).has(state[0]) && changed(m.all, m.dir+"/"+state[0]) == nil {
			return state[1]
		}
	}
	return ""
}

// plannedRef is refStore.ref for after the merge. moves are those that are not among its Refs yet.
func (m *merger) plannedRef(name string, moves []RefChange) (target string, written int64, _ error) {
	target, written, err := m.stores.at(m.store).ref(name)
	for _, ref := range slices.Concat(m.Refs, moves) {
		if ref.Dir == m.store && ref.Name == name {
			target = ref.New
		}
	}
	return target, written, err
}

// unborn reports whether the real HEAD is on a branch without commits.
func (m *merger) unborn() bool {
	branch, symbolic := strings.CutPrefix(m.stores.at(m.dir).head(), "ref: ")
	if !symbolic || !validRef(branch) {
		return false
	}
	target, _, err := m.stores.at(m.store).ref(branch)
	return err == nil && target == ""
}

// checkedOut returns the commit that the branch under HEAD is at in the workspace.
// A known "" means that the branch has no commits yet.
// For a branch that the task did not move, only the position or HEAD's log knows.
func (m *merger) checkedOut(branch string) (commit string, known bool) {
	if e := overlay.Find(m.all, m.store+factMark+branch); e != nil && !e.Unchanged() {
		return value(e.After), true
	}
	if e := changed(m.all, m.dir+factMark+positionFact); e != nil && parsePosition(e.After).Branch == branch {
		return parsePosition(e.After).Commit, true
	}
	log := cmp.Or(overlay.Find(m.all, m.dir+"/logs/HEAD"), overlay.Find(m.all, m.dir+factMark+"logs/HEAD"))
	if log == nil || log.Unchanged() {
		// Git logs every switch but that to a branch without commits.
		return "", !m.Options.Undo && m.stores.at(m.dir).has("logs/HEAD")
	}
	if m.Options.Undo {
		return leftFrom(*log)
	}
	return arrivedAt(*log, strings.TrimPrefix(branch, "refs/heads/"))
}

// arrivedAt reads where a task's lines in HEAD's log leave it, on the given branch.
func arrivedAt(log overlay.Entry, branch string) (commit string, known bool) {
	lines := linesOnlyIn(log.After, log.Before)
	if len(lines) == 0 {
		return "", false
	}
	for _, line := range slices.Backward(lines) {
		_, message, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if message == "" || strings.HasSuffix(message, " "+branch) || strings.HasSuffix(message, "refs/heads/"+branch) {
			return lastLogged(log.After), true
		}
	}
	return "", true // as after git checkout --orphan
}

// leftFrom reads where HEAD was before an apply that is being undone.
func leftFrom(log overlay.Entry) (commit string, known bool) {
	if last := lastLogged(log.After); last != "" {
		return last, true
	}
	lines := linesOnlyIn(log.Before, log.After)
	if len(lines) == 0 {
		return "", false
	}
	commit, _, _ = strings.Cut(lines[0], " ")
	if isZero(commit) {
		return "", true
	}
	return commit, true
}

// linesOnlyIn returns the lines of a log that another lacks.
func linesOnlyIn(log, other overlay.Version) (only []string) {
	lines, _, _ := readLog(log) // reflog reports what can't be read
	_, left, _ := readLog(other)
	for _, line := range lines {
		if left[logKey(line)] > 0 {
			left[logKey(line)]--
		} else {
			only = append(only, line)
		}
	}
	return only
}
