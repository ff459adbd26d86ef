//go:build unix

package gitstate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// A view is a merge like any other, in which conflicts go the workspace's way. This
// file holds the rest: what stays the workspace's own, and the bases that keep a conflict one.

// Held reports whether a view keeps a path as the workspace has it, whatever the merge says.
func (res *Resolution) Held(path string) bool { return res.held[path] }

// holds reports whether a file of the merger's directory stays as the workspace has it.
func (m *merger) holds(rel string) bool {
	if m.ownLine() != nil && (rel == "logs/HEAD" || slices.Contains(notes, rel)) {
		return true
	}
	return Bulk(rel) || strings.HasPrefix(rel, "sharedindex.") || strings.HasPrefix(rel, "fsmonitor--daemon")
}

func (m *merger) hold(e overlay.Entry) {
	m.held[e.Path] = true
	if m.isRecord(e.Path) && !e.Unchanged() {
		_ = m.write(e.Path, e.After) // appendTable meets the same error
	}
}

// pin shows a ref with some value, without making that a change.
func (m *merger) pin(name, target string) error {
	path := m.dir + "/" + name
	m.held[path] = true
	m.derived[path] = true
	if m.isRecord(path) {
		return m.write(path, oneLine(target))
	}
	if name == "HEAD" && changed(m.all, path) != nil {
		return nil
	}
	m.Shown = append(m.Shown, overlay.Entry{
		Path:   path,
		Before: oneLine(target),
		After:  oneLine(target),
		Flags:  overlay.Rebased,
	})
	return nil
}

// showRefs keeps HEAD and its branch where the workspace's own line has them, and gives facts their new bases.
func (m *merger) showRefs() error {
	if !m.View {
		return nil
	}
	if err := m.pinLine(); err != nil {
		return err
	}
	for _, e := range overlay.Beneath(m.all, m.dir) {
		dir, name := factName(e)
		if dir != m.dir {
			break // facts sort first
		}
		if err := m.rebaseFact(e, name); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) pinLine() error {
	l := m.line
	if l == nil || l.rejoined {
		return nil
	}
	if m.dir == m.repo.Dir {
		if err := m.pin("HEAD", l.at.head()); err != nil {
			return err
		}
	}
	if m.dir != m.repo.Common || l.at.Branch == "" || l.at.Commit == "" {
		return nil
	}
	target, _, err := m.plannedRef(l.at.Branch, nil)
	if err != nil || target == l.at.Commit {
		return err
	}
	return m.pin(l.at.Branch, l.at.Commit)
}

// rebaseFact restates a fact from what is real to what the task will see.
func (m *merger) rebaseFact(e overlay.Entry, name string) (err error) {
	path := m.dir + "/" + name
	if name == positionFact || m.held[path] || m.Conflicts[path] != "" || m.factless[m.dir] {
		return nil
	}
	rebased := overlay.Entry{Path: e.Path, Flags: overlay.Virtual | overlay.Rebased}
	if isRef(name) {
		real, _, _ := m.stores.at(m.dir).ref(name)
		planned, _, _ := m.plannedRef(name, nil) // the merge has read both
		if m.dir != m.store {
			return nil // a worktree's few refs of its own keep their bases
		}
		rebased.Before = oneLine(real)
		rebased.After = oneLine(planned)
	} else {
		rebased.Before, _, err = m.real(path, overlay.Version{})
		rebased.After, _ = m.planned(path)
	}
	if err == nil && !rebased.Before.SameContent(e.Before) {
		m.Shown = append(m.Shown, rebased)
	}
	return err
}

// showTables gives the view a whole stack of its own. The user's git deletes
// tables as it goes, and would leave the task with a list of files that are gone.
func (m *merger) showTables() error {
	real := m.stores.at(m.dir).tables
	if !m.View || real == nil {
		return nil
	}
	dir := m.dir + "/reftable"
	shown := map[string]overlay.Version{m.dir + "/" + tablesList: real.list}
	for i, name := range real.names {
		shown[dir+"/"+name] = overlay.WithData(real.list.Mode, real.data[i])
	}
	for _, e := range overlay.Beneath(m.all, dir) {
		m.held[e.Path] = true
	}
	for path, e := range m.out {
		if fsx.Beneath(path, dir) {
			shown[path] = e.After
			m.held[path] = true
		}
	}
	if m.factless[m.dir] {
		return nil // the workspace's own tables are all that says what it changed
	}
	for path, v := range shown {
		m.Shown = append(m.Shown, overlay.Entry{
			Path:   path,
			Before: v,
			After:  v,
			Flags:  overlay.Rebased | overlay.Inert,
		})
	}
	return nil
}

// showIndex gives the view the merged index. Its base is the real one, except where that would
// hide a conflict or make the user's commits a change of the workspace's. x.theirs is as the task left it.
func (m *merger) showIndex(e overlay.Entry, real overlay.Version, x indexes, merged Index, collisions []string) {
	m.held[e.Path] = true
	l := m.ownLine()
	if l != nil && l.broken != nil {
		return
	}
	base := x.mine.replacing(x.base, collisions)
	switched := l != nil && len(l.names) > 0
	if switched {
		base = base.replacing(l.unmoved, l.names)
		merged = merged.replacing(x.theirs, l.names)
	}
	isCurrent := len(Differences(merged, x.theirs)) == 0
	if isCurrent && !switched && len(Differences(x.base, base)) == 0 && !x.baseUnknown && m.isStored(e) {
		return
	}
	mode := cmp.Or(real.Mode, e.After.Mode, 0o644)
	shown := overlay.Entry{
		Path:   e.Path,
		Before: overlay.WithData(mode, base.encode()),
		After:  e.After,
		Flags:  overlay.Rebased,
	}
	if !isCurrent {
		shown.After = overlay.WithData(mode, merged.encode())
	}
	switch {
	case x.baseUnknown && len(collisions) > 0:
		return // there is no telling which of the differences are the user's
	case l == nil && len(Differences(base, merged)) == 0:
		shown.Flags |= overlay.Inert
	}
	if len(m.made) > 0 {
		shown.Flags |= overlay.Tied // to the objects
	}
	m.Shown = append(m.Shown, shown)
}

// isStored reports whether an entry is as the workspace's layers have it.
func (m *merger) isStored(e overlay.Entry) bool {
	stored := overlay.Find(m.entries, e.Path)
	return stored != nil && stored.Before.Same(e.Before)
}
