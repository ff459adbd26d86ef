package gitstate

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
)

// Diverged is a branch that both sides have moved, each to commits that the other lacks.
type Diverged struct {
	Branch     string // in full
	Base, Mine string // where the task found it, and where the user has it
}

// mergeRefs moves the refs that the task moved, each only from where the task found it.
func (m *merger) mergeRefs() {
	inUse := m.branchesInUse()
	var moves []Move
	for _, name := range m.changedOf(RefPart) {
		move := Move{name, m.real.Value(name), m.task.Value(name)}
		if move.Old == move.New || name == stashRef && m.stashFollowsLog() {
			continue
		}
		if m.mayMove(move, inUse[name]) {
			moves = append(moves, move)
			m.State.SetValue(name, move.New)
		} else {
			m.stays[logOf(name)] = true
		}
	}
	names := slices.Sorted(maps.Keys(m.State))
	for _, move := range moves {
		if move.Old == "" && m.isBlocked(move.Name, names) {
			delete(m.State, move.Name)
			m.stays[logOf(move.Name)] = true
			continue
		}
		if move.New == "" {
			delete(m.State, logOf(move.Name))
			m.stays[logOf(move.Name)] = true
		}
		m.noteMove(move, m.base.Value(move.Name))
	}
}

// mayMove reports whether the task's move of a ref goes into the merged state, and records any conflict. inUse says why
// a worktree needs the ref to stay; "" if no worktree does.
func (m *merger) mayMove(move Move, inUse string) bool {
	why := inUse
	if move.Old != m.base.Value(move.Name) && !m.isFastForward(move) {
		if m.yieldsToUser(move) {
			return false
		}
		why = m.describeRace(move)
		m.noteDiverged(move)
	}
	switch {
	case !m.Objects.AreWhole(move.New):
		return m.refuse(move.Name, ObjectsGone)
	case move.New == "" && inUse != "":
		return m.refuse(move.Name, inUse)
	}
	return why == "" || m.settle(move.Name, why)
}

func (m *merger) describeRace(move Move) string {
	switch {
	case m.base[move.Name] == Unknown:
		return "you and the task both moved " + move.Name + " during one run, or you switched branch under it, " +
			"so that its commit may take back yours"
	case move.Old == "":
		return "you deleted or renamed " + move.Name + ", and the task moved it"
	}
	return "you and the task both moved " + move.Name
}

// isFastForward reports whether the task has built on where the user has moved a ref.
func (m *merger) isFastForward(move Move) bool {
	return m.onlyGrows(move) && Overtakes(m.Objects, move.New, move.Old, m.base.Value(move.Name))
}

// yieldsToUser reports whether the task's move of a ref adds nothing to the user's.
func (m *merger) yieldsToUser(move Move) bool {
	if fsx.Beneath(move.Name, "refs/remotes") && !m.Undo {
		return true // a remote-tracking ref only records a fetch, and the next fetch corrects the ref
	}
	// The user's commit must have all the commits that the task added, and the task must have added some.
	base := m.base.Value(move.Name)
	return m.onlyGrows(move) && m.Objects.Contains(move.Old, move.New) && !m.Objects.Contains(base, move.New)
}

// onlyGrows reports whether a ref that both sides moved follows one line of history, as a branch does and a tag does
// not. Only then may the side that contains the other's commits win without a conflict.
func (m *merger) onlyGrows(move Move) bool {
	if m.Undo || m.base[move.Name] == Unknown {
		return false
	}
	return fsx.Beneath(move.Name, "refs/remotes") || fsx.Beneath(move.Name, "refs/heads") && m.forkOf(move) != ""
}

func (m *merger) noteDiverged(move Move) {
	if !fsx.Beneath(move.Name, "refs/heads") || !IsObjectName(move.Old) || !IsObjectName(move.New) {
		return
	}
	if fork := m.forkOf(move); IsObjectName(fork) {
		m.Diverged = append(m.Diverged, Diverged{move.Name, fork, move.Old})
	}
}

// Overtakes reports whether the task's commit includes what the user did to a ref that both moved from base. If the
// user reset the ref to an ancestor of base, a task's commit that still contains base does not count: taking that
// commit would restore the commits that the user dropped.
func Overtakes(o Ancestry, tasks, users, base string) bool {
	return o.Contains(tasks, users) && (!o.Contains(base, users) || !o.Contains(tasks, base))
}

// PullMessage is the reflog message of a ref that ws pull made. Such a ref arrived with all its commits, so forkOf
// can't tell from the log's first line where the task's commits begin.
const PullMessage = "ws pull"

// forkOf returns the commit that the task's move of a branch starts from; "" if the task's branch has nothing to do
// with the user's. Both sides may have created a branch of the same name by chance. The two count as one branch only if
// the user's contains a commit that the task added after creating the branch.
func (m *merger) forkOf(move Move) string {
	if m.base[move.Name] == Unknown {
		return ""
	}
	if m.base.Has(move.Name) {
		return m.base.Value(move.Name)
	}
	first, _, _ := strings.Cut(m.task[logOf(move.Name)], "\n")
	if first == "" || !IsObjectName(move.Old) || !IsObjectName(move.New) {
		return ""
	}
	common := m.Objects.MergeBase(move.Old, move.New)
	if m.Objects.Contains(loggedTarget(first), common) && !strings.HasSuffix(first, "\t"+PullMessage) {
		return ""
	}
	return common
}

// isBlocked reports whether a new ref can't exist beside a ref of the user's. Git treats ref names as paths, so a/b
// can't exist beside a or a/b/c. names are the sorted names of the merged state's parts.
func (m *merger) isBlocked(name string, names []string) bool {
	var others []string
	for above := path.Dir(name); above != "."; above = path.Dir(above) {
		others = append(others, above)
	}
	at, _ := slices.BinarySearch(names, name+"/")
	others = append(others, names[at:min(at+1, len(names))]...)
	for _, other := range others {
		if !m.State.Has(other) || !fsx.Beneath(other, name) && !fsx.Beneath(name, other) {
			continue
		}
		// No preference makes room: that would delete a branch that the task never saw.
		if m.Prefer(name) != diff.Mine {
			m.conflict(name, "git can't have it beside your "+other+", unless you rename that"+OnlyMine)
		}
		return true
	}
	return false
}
