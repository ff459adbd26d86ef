//go:build unix

package gitview

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
)

// Ancestry is how commits descend from each other.
type Ancestry interface {
	// Contains reports whether commit is ancestor, or comes after it. If that can't be told, it does not.
	Contains(commit, ancestor string) bool
	// MergeBase returns the latest commit that two have in common; "" if there is none.
	MergeBase(a, b string) string
}

// Objects is what a merge must know about the objects of the repository and the workspace together.
type Objects interface {
	Ancestry
	// CommitOf returns the commit that an annotated tag is of. It returns any other object as it is.
	CommitOf(object string) string
	// AreWhole reports whether some objects are there, with all that they reach. It passes over other words.
	AreWhole(objects ...string) bool
	// AreWholeWithout reports whether every ref would still be whole without a support.
	AreWholeWithout(Support) bool
	// MergeStaged merges by line the files that both sides have staged in a worktree. In the indexes that it
	// returns, the task has staged each such merge on top of the user's file.
	MergeStaged(worktree string, staged Indexes) Indexes
}

// Support is something that lets a repository do without some objects. The user's refs may have come to rest on it.
type Support string

const (
	ShallowEnds Support = "shallow"  // the commits at which shallow history stops
	Promisor    Support = "promisor" // the remote that a partial clone fetches from
	Alternates  Support = "alternates"
)

// Options adjust a Merge.
type Options struct {
	Objects Objects
	// Prefer says which side wins a conflict in a part.
	Prefer func(name string) diff.Side
	// Undo means that the change takes back an apply. Logs then lose lines too, and no move stands for another.
	Undo bool
	// ForTask means that a task is to see the result. A part in conflict is then always as the task left it.
	ForTask bool
	// CantSwitch says, by worktree, why the working files can't follow a switch of HEAD.
	CantSwitch map[string]string
	// Written says, by name, when each real index was written. Git goes by that to tell which entries to doubt.
	Written map[string]int64
	// Now is the time for the lines that the merge itself adds to logs.
	Now time.Time
}

// Merged is the result of a Merge.
type Merged struct {
	// View is the real view with the task's changes. A conflict that nobody has settled mostly has the task's side.
	View View
	// Base is the base for a task that goes on from View: the real view, apart from what is in conflict.
	Base View
	// Conflicts says, by name, why the two sides' changes to a part collide.
	Conflicts map[string]string

	Moves     []Move
	Staged    map[string][]string // by the name of an index, the paths whose entries change
	Overrides []Override
	Diverged  []Diverged
}

// Move is a change of a ref, or a switch of HEAD. An empty value is a ref that does not exist.
type Move struct{ Name, Old, New string }

// merger is one Merge.
type merger struct {
	Options
	Merged
	base, task, real View

	changed []string        // the parts that the task changed, sorted
	stays   map[string]bool // the logs of the refs that stay where the user has them
}

// Merge makes in the real view the changes that lead from base to task.
//
// The views need not be whole. The real view must have what Needs names, if those parts exist.
func Merge(base, task, real View, o Options) Merged {
	m := &merger{Options: o, base: base, task: task, real: real, stays: map[string]bool{}}
	m.changed = Differences(base, task)
	m.Merged = Merged{View: View{}, Base: View{}, Conflicts: map[string]string{}, Staged: map[string][]string{}}
	maps.Copy(m.View, real)
	maps.Copy(m.Base, real)

	m.mergeStash()
	m.mergeRefs()
	for _, name := range m.changedOf(HeadPart) {
		m.mergeHead(name)
	}
	for _, name := range m.changed {
		m.mergeRest(name)
	}
	m.checkRebases()
	m.logOverrides()
	m.settleHeads()
	slices.SortFunc(m.Moves, func(a, b Move) int { return strings.Compare(a.Name, b.Name) })
	return m.Merged
}

// mergeRest merges a part that is neither a ref nor a HEAD, once it is known which of those move.
func (m *merger) mergeRest(name string) {
	switch KindOf(name) {
	case LogPart:
		if name != stashLog && !m.stays[name] {
			m.mergeLog(name)
		}
	case IndexPart:
		m.mergeIndex(name)
	case ConfigPart:
		m.mergeConfig(name)
	case NotePart:
		m.mergeNote(name)
	case ShallowPart:
		m.mergeShallow(name)
	case OtherPart:
		m.mergeOther(name)
	}
}

// Needs returns the real parts that a merge of some changes looks at, beside those that are changed. The merge
// also needs the branch under each HEAD, and any ref that is above or beneath a new one, as a is above a/b.
func Needs(base, task View, worktrees []string) (names []string) {
	for _, worktree := range worktrees {
		names = append(names, worktree+"HEAD")
		for _, sign := range operationSigns {
			names = append(names, worktree+sign.name)
		}
	}
	for _, v := range []View{base, task} {
		for name := range v {
			names = append(names, companionsOf(v, name)...)
		}
	}
	return append(names, "config")
}

// companionsOf returns the other parts that the merge of one looks at, or changes.
func companionsOf(v View, name string) []string {
	switch {
	case name == stashLog:
		return []string{stashRef}
	case KindOf(name) == RefPart:
		return []string{logOf(name), "logs/HEAD"}
	case KindOf(name) == HeadPart:
		return []string{logOf(name), ParseHead(v[name]).Branch}
	case fsx.Base(name) == "head-name":
		return []string{v.Value(name)}
	}
	return nil
}

func (m *merger) changedOf(kind Kind) (names []string) {
	for _, name := range m.changed {
		if KindOf(name) == kind {
			names = append(names, name)
		}
	}
	return names
}

func (m *merger) isChanged(name string) bool {
	_, found := slices.BinarySearch(m.changed, name)
	return found
}

// settle reports whether the task's side of a collision is to be taken. If no side is preferred, that is a conflict.
func (m *merger) settle(name, why string) (takesTasks bool) {
	side := m.Prefer(name)
	if side == diff.Neither {
		m.conflict(name, why)
	}
	return side != diff.Mine
}

// OnlyMine ends the text of a conflict whose task side would break the repository, and so can't be preferred.
const OnlyMine = "; only --prefer mine can settle that"

// ObjectsGone is the conflict of a change that rests on objects which the user's git gc has pruned.
const ObjectsGone = "objects that it needs are no longer in the repository"

// refuse is settle for a collision in which the task's side can't become real. A task still sees that side.
func (m *merger) refuse(name, why string) (takesTasks bool) {
	if m.Prefer(name) != diff.Mine {
		m.conflict(name, why+OnlyMine)
	}
	return m.ForTask
}

// conflict keeps the part's old base, so that the conflict is still one after the next task.
func (m *merger) conflict(name, why string) {
	m.Conflicts[name] = why
	m.Base.take(name, m.base)
}
