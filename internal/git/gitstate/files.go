package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/config"
)

// mergeConfig merges by line, and where that fails by setting: git puts every new section at the end of the
// file, so any two new sections collide as lines.
func (m *merger) mergeConfig(name string) {
	base, task, real := []byte(m.base[name]), []byte(m.task[name]), []byte(m.real[name])
	if storage := storageOf(task); m.task.Has(name) && storage != storageOf(base) && storage != storageOf(real) {
		// Not even a task is shown this configuration, since ws stores a task's refs in the user's format.
		m.refuse(name, "the task changed how refs are stored; run git refs migrate yourself")
		return
	}
	dropsPromisor := config.HasPromisor(base) && config.HasPromisor(real) && !config.HasPromisor(task)
	if dropsPromisor && !m.Objects.AreWholeWithout(Promisor) {
		m.refuse(name, "your refs need objects that only a remote which it would drop can supply")
		return
	}
	if !m.task.Has(name) || !m.real.Has(name) || m.base[name] == Unknown {
		m.mergeOther(name)
		return
	}
	merged, collisions := diff.Merge(base, real, task, diff.Neither)
	if collisions > 0 {
		base, task = config.WithSameLogins(base, real, task)
		merged, collisions = diff.Merge(base, real, task, diff.Neither)
	}
	if collisions > 0 {
		merged = m.mergeSettings(name, base, real, task)
	}
	m.State[name] = string(merged)
}

func storageOf(configuration []byte) [2]string {
	format, dir := config.RefStorage(configuration)
	return [2]string{format, dir}
}

// mergeSettings merges a configuration by setting. If that fails too, the preferred side wins the colliding lines.
func (m *merger) mergeSettings(name string, base, real, task []byte) []byte {
	merged, isClean := config.MergeSettings(base, real, task)
	if isClean {
		return merged
	}
	side := diff.Mine
	if m.settle(name, "you and the task changed the same lines") {
		side = diff.Theirs
	}
	if m.ForTask {
		return []byte(m.task[name]) // the old base stays, and would make the user's other lines the task's
	}
	merged, _ = diff.Merge(base, real, task, side)
	return merged
}

// mergeNote takes the task's version of a scratch file such as FETCH_HEAD, unless the user has changed the file too. An
// ORIG_HEAD whose commit is gone is not taken either.
func (m *merger) mergeNote(name string) {
	_, own := CutWorktree(name)
	if agree(m.base, m.real, name) && (own != "ORIG_HEAD" || m.Objects.AreWhole(m.task.Value(name))) {
		m.State.take(name, m.task)
	}
}

// mergeShallow merges the file "shallow", the set of commits at which a shallow clone's history stops. A commit that
// the task removed from the set stays if a ref would otherwise lead to missing parents.
func (m *merger) mergeShallow(name string) {
	base, task := strings.Fields(m.base[name]), strings.Fields(m.task[name])
	ends := slices.DeleteFunc(strings.Fields(m.real[name]), func(commit string) bool {
		// The user may have deepened the history too, and less far than the task.
		isPassed := slices.ContainsFunc(base, func(end string) bool {
			return end == commit || !slices.Contains(task, end) && m.Objects.Contains(end, commit)
		})
		return isPassed && !slices.Contains(task, commit) && m.Objects.AreWholeWithout(ShallowEnds)
	})
	ends = append(ends, slices.DeleteFunc(task, func(commit string) bool { return slices.Contains(base, commit) })...)
	slices.Sort(ends)
	m.State.SetValue(name, strings.Join(slices.Compact(ends), "\n"))
}

// mergeOther merges a part that has no rules of its own.
func (m *merger) mergeOther(name string) {
	takesTasks := true
	switch {
	case agree(m.task, m.real, name):
	case !m.Objects.AreWhole(namedByOperation(name, m.task[name])...):
		takesTasks = m.refuse(name, ObjectsGone)
	case !agree(m.base, m.real, name):
		takesTasks = m.settle(name, "you and the task both changed it")
	}
	if takesTasks {
		m.State.take(name, m.task)
	}
}
