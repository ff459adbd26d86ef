//go:build unix

package gitstate

import (
	"encoding/hex"
	"maps"
	"slices"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
)

// indexes are the three versions that a merge has.
type indexes struct {
	base, mine, theirs Index
	baseUnknown        bool
}

// index merges the staged paths, each by itself.
func (m *merger) index(e overlay.Entry) error {
	now, st, err := m.real(e.Path, e.Before)
	if err != nil {
		return err
	}
	read := indexReader(m.dir, m.all)
	var x indexes
	x.theirs, err = read(e.After)
	if err != nil {
		m.held[e.Path] = true
		m.refuse(e.Path, "the index that would replace yours is not one that ws can read")
		return nil
	}
	x.mine, err = read(now)
	if err != nil && !now.SameContent(e.Before) {
		takeTheirs := m.settle(e.Path, "your index has changed, and ws can't read it")
		if !takeTheirs {
			return nil
		}
	}
	repairing := err != nil
	x.base, err = read(e.Before)
	if err != nil || repairing {
		x.base = x.mine
		x.baseUnknown = !repairing
	}
	asLeft := x.theirs
	x, err = m.reconcile(x)
	if err != nil {
		return err
	}
	names, collisions := m.chooseStaged(e.Path, x)
	if len(names) == 0 && !m.View {
		return nil
	}
	merged := x.mine.with(x.theirs, names, st.Mtime)
	m.mergeResolved(merged.resolved, x)
	if m.View {
		m.showIndex(e, now, indexes{x.base, x.mine, asLeft, x.baseUnknown}, merged, collisions)
		return nil
	}
	m.Staged[m.dir] = names
	m.Replaced[m.dir] = x.mine
	m.lock(e.Path)
	return m.writeData(e.Path, merged.encode())
}

// chooseStaged returns the paths whose entries are to become the workspace's, and those that both sides changed.
func (m *merger) chooseStaged(path string, x indexes) (names, collisions []string) {
	var incomplete []string
	for _, name := range Differences(x.base, x.theirs) {
		mine := x.mine.Lookup(name)
		theirs := x.theirs.Lookup(name)
		if slices.EqualFunc(mine, theirs, sameMeaning) {
			continue
		}
		if !m.require(objectsOf(theirs)...) {
			incomplete = append(incomplete, text.Path(name))
			continue
		}
		// An index can't hold both a file and something beneath it.
		var inTheWay []string
		if len(theirs) > 0 {
			inTheWay = slices.DeleteFunc(x.mine.around(name), func(other string) bool {
				return len(x.base.Lookup(other))+len(x.theirs.Lookup(other)) > 0
			})
		}
		if x.baseUnknown || !slices.EqualFunc(mine, x.base.Lookup(name), sameMeaning) || len(inTheWay) > 0 {
			collisions = append(collisions, name)
			if m.Prefer(path) == diff.Mine {
				continue
			}
		}
		names = append(names, name)
		names = append(names, inTheWay...)
	}
	if len(collisions) > 0 {
		shown := make([]string, len(collisions))
		for i, name := range collisions {
			shown[i] = text.Path(name)
		}
		m.settle(path, "you and the task staged different content for "+text.Some(shown, 5))
	}
	if len(incomplete) > 0 {
		m.refuse(path, "what it stages for "+text.Some(incomplete, 5)+" is no longer in the repository")
	}
	slices.Sort(names)
	return slices.Compact(names), collisions
}

// objectsOf returns the objects that entries need in their own repository.
func objectsOf(entries []IndexEntry) (objects []string) {
	for _, e := range entries {
		if e.Mode() != submoduleMode && e.extended&intentToAdd == 0 {
			objects = append(objects, hex.EncodeToString([]byte(e.Object)))
		}
	}
	return objects
}

// mergeResolved makes in records the task's changes to the memory of resolved conflicts.
// Where the user has changed one too, theirs stays.
func (m *merger) mergeResolved(records map[string]resolved, x indexes) {
	if x.baseUnknown {
		return
	}
	names := slices.Concat(slices.Collect(maps.Keys(x.base.resolved)), slices.Collect(maps.Keys(x.theirs.resolved)))
	for _, name := range names {
		base := x.base.resolved[name]
		theirs := x.theirs.resolved[name]
		if base.record == theirs.record || base.record != x.mine.resolved[name].record {
			continue
		}
		delete(records, name)
		if theirs.record != "" && m.require(theirs.objects...) {
			records[name] = theirs
		}
	}
}
