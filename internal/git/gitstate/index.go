package gitstate

import (
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/index"
)

// Indexes are the three versions of an index that a merge has.
type Indexes struct{ Base, Task, Real index.Index }

// mergeIndex merges an index path by path, so the two sides conflict only where both staged the same path.
func (m *merger) mergeIndex(name string) {
	var x Indexes
	var baseErr, taskErr, realErr error
	x.Base, baseErr = m.base.Index(name)
	x.Task, taskErr = m.task.Index(name)
	x.Real, realErr = m.real.Index(name)
	switch {
	case taskErr != nil:
		if m.refuse(name, "the index that would replace yours is not one that ws can read") {
			m.State.take(name, m.task)
		}
		return
	case realErr != nil:
		if agree(m.base, m.real, name) || m.settle(name, "your index has changed, and ws can't read it") {
			m.State.take(name, m.task)
		}
		return
	case baseErr != nil:
		x.Base = x.Real
	case !m.Undo:
		worktree, _ := CutWorktree(name)
		x = m.Objects.MergeStaged(worktree, x)
	}
	paths, collisions := m.chooseStaged(name, x, baseErr == nil)
	if len(collisions) > 0 && baseErr == nil {
		m.Base[name] = string(x.Real.Replacing(x.Base, collisions).Encode()) // the other paths are in no conflict
	}
	if len(paths) > 0 {
		merged := x.Real.With(x.Task, paths, m.Written[name]).WithResolved(x.Base, x.Task, m.Objects.AreWhole)
		m.State[name] = string(merged.Encode())
		m.Staged[name] = paths
	}
	if m.ForTask && agree(m.State, m.task, name) {
		m.State.take(name, m.task) // the task's own file has stat data for what it staged
	}
}

// chooseStaged returns the paths whose entries are to become the task's, and the paths that both sides changed.
func (m *merger) chooseStaged(name string, x Indexes, baseIsKnown bool) (paths, collisions []string) {
	var incomplete []string
	for _, path := range index.Differences(x.Base, x.Task) {
		users, tasks := x.Real.Lookup(path), x.Task.Lookup(path)
		if index.Same(users, tasks) {
			continue
		}
		if !m.Objects.AreWhole(index.ObjectsOf(tasks)...) {
			incomplete = append(incomplete, path)
			continue
		}
		inTheWay := x.inTheWayOf(path)
		if !baseIsKnown || !index.Same(users, x.Base.Lookup(path)) || len(inTheWay) > 0 {
			collisions = append(collisions, path)
			if m.Prefer(name) == diff.Mine {
				continue
			}
		}
		paths = append(append(paths, path), inTheWay...)
	}
	if len(collisions) > 0 {
		m.settle(name, "you and the task staged different content for "+some(collisions))
	}
	if len(incomplete) > 0 {
		m.refuse(name, "what it stages for "+some(incomplete)+" is no longer in the repository")
	}
	slices.Sort(paths)
	return slices.Compact(paths), collisions
}

// inTheWayOf returns the user's new entries that the task's entry for a path can't exist with.
// An index can't hold both a file and something beneath it.
func (x Indexes) inTheWayOf(path string) []string {
	if len(x.Task.Lookup(path)) == 0 {
		return nil
	}
	return slices.DeleteFunc(x.Real.Around(path), func(other string) bool {
		return len(x.Base.Lookup(other))+len(x.Task.Lookup(other)) > 0
	})
}

// some lists the first few paths, for a message.
func some(paths []string) string {
	shown := make([]string, len(paths))
	for i, path := range paths {
		shown[i] = text.Path(path)
	}
	return text.Some(shown, 5)
}
