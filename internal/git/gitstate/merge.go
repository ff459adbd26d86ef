package gitstate

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
)

// Ancestry is how commits descend from each other.
type Ancestry interface {
	// Contains reports whether ancestor is in the history of commit, commit included; false if that can't be told.
	Contains(commit, ancestor string) bool
	// MergeBase returns the latest common ancestor of two commits; "" if there is none.
	MergeBase(a, b string) string
}

// Objects is what a merge must know about the objects of the repository and the workspace together.
type Objects interface {
	Ancestry
	// CommitOf returns the commit that an annotated tag points to. Any other object is returned unchanged.
	CommitOf(object string) string
	// AreWhole reports whether the objects exist, along with every object that they refer to, directly or not.
	// Arguments that are not object names are ignored.
	AreWhole(objects ...string) bool
	// AreWholeWithout reports whether every ref would still be whole without a support.
	AreWholeWithout(Support) bool
	// MergeStaged merges by line the files that both sides have staged in a worktree. The returned indexes look as if
	// the task had staged each merged file on top of the user's version, so those paths no longer collide.
	MergeStaged(worktree string, staged Indexes) Indexes
}

// Support is something that lets a repository do without some objects. The user's refs may depend on a support, so the
// task's removal of a support must be checked.
type Support string

const (
	ShallowEnds Support = "shallow"    // the commits at which shallow history stops
	Promisor    Support = "promisor"   // the remote that a partial clone fetches from
	Alternates  Support = "alternates" // the other repositories that lend objects
)

// Options adjust a Merge.
type Options struct {
	Objects Objects
	// Prefer says which side wins a conflict in a part.
	Prefer func(name string) diff.Side
	// Undo means that the change takes back an apply. Logs then lose lines too, and a ref that both sides moved is not
	// settled by one side's commit containing the other's.
	Undo bool
	// ForTask means that the result is for a task to see, and will not be written to the real repository. A part in
	// conflict then keeps the task's side, with few exceptions, so that the task can go on with its own work.
	ForTask bool
	// CantSwitch says, by worktree, why the working files can't follow a switch of HEAD.
	CantSwitch map[string]string
	// Written says, by name, when each real index was written. Git distrusts the stat data of an entry that is as new
	// as the index file, so a rewritten index must not make such an entry look trustworthy.
	Written map[string]int64
	// Now is the time for the lines that the merge itself adds to logs.
	Now time.Time
}

// Merged is the result of a Merge.
type Merged struct {
	// State is the real state with the task's changes. A conflict that nobody has settled mostly has the task's side.
	State State
	// Base is the base for a task that goes on from State: the real state, apart from what is in conflict.
	Base State
	// Conflicts says, by name, why the two sides' changes to a part collide.
	Conflicts map[string]string

	Moves     []Move              // sorted by name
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
	base, task, real State

	changed []string        // the parts that the task changed, sorted
	stays   map[string]bool // the logs of the refs that stay where the user has them
}

// Merge makes in the real state the changes that lead from base to task.
//
// The states need not be whole. The real state must have what Needs names, if those parts exist.
func Merge(base, task, real State, o Options) Merged {
	m := &merger{Options: o, base: base, task: task, real: real, stays: map[string]bool{}}
	m.changed = Differences(base, task)
	m.Merged = Merged{State: State{}, Base: State{}, Conflicts: map[string]string{}, Staged: map[string][]string{}}
	maps.Copy(m.State, real)
	maps.Copy(m.Base, real)

	m.mergeStash()
	m.mergeRefs()
	for _, name := range m.changedOf(HEADPart) {
		m.mergeHEAD(name)
	}
	for _, name := range m.changed {
		m.mergeRest(name)
	}
	m.checkRebases()
	m.logOverrides()
	m.settleHEADs()
	slices.SortFunc(m.Moves, func(a, b Move) int { return strings.Compare(a.Name, b.Name) })
	return m.Merged
}

// mergeRest merges a part that is neither a ref nor a HEAD. Refs and HEADs are merged first, because the log of a ref
// that does not move must not get the task's lines.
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

// Needs returns the names of the real parts that Merge looks at for the change from base to task, so that a caller need
// not read the whole repository. The caller must also read the changed parts, the branch that each HEAD names, and any
// ref whose name is above or beneath a new ref's, as a is above a/b.
func Needs(base, task State, worktrees []string) (names []string) {
	for _, worktree := range worktrees {
		names = append(names, worktree+"HEAD")
		for _, sign := range operationSigns {
			names = append(names, worktree+sign.name)
		}
	}
	for _, v := range []State{base, task} {
		for name := range v {
			names = append(names, companionsOf(v, name)...)
		}
	}
	return append(names, "config")
}

// companionsOf returns the other parts that are read or changed when the named part is merged.
func companionsOf(v State, name string) []string {
	switch {
	case name == stashLog:
		return []string{stashRef}
	case KindOf(name) == RefPart:
		return []string{logOf(name), "logs/HEAD"}
	case KindOf(name) == HEADPart:
		return []string{logOf(name), ParseHEAD(v[name]).Branch}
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

// settle decides a collision by Options.Prefer, and reports whether to take the task's side. If no side is preferred,
// settle records a conflict and still reports true.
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

// refuse is settle for a collision in which the task's side would break the real repository. refuse records a conflict
// unless the user's side is preferred, and reports true only in a merge for a task.
func (m *merger) refuse(name, why string) (takesTasks bool) {
	if m.Prefer(name) != diff.Mine {
		m.conflict(name, why+OnlyMine)
	}
	return m.ForTask
}

// conflict records a conflict in a part. The part keeps its old base, since with the user's version as the base the
// next merge would see no collision and overwrite the user's change.
func (m *merger) conflict(name, why string) {
	m.Conflicts[name] = why
	m.Base.take(name, m.base)
}
