package model

import (
	"maps"
	"slices"

	"github.com/ws/ws/workspace"
)

// move is a file that one side renamed while the other changed it.
type move struct {
	from, to string
	byTask   bool
}

func shareLines(a, b node) bool {
	return a.kind == "f" && b.kind == "f" &&
		slices.ContainsFunc(a.lines(), func(line string) bool { return slices.Contains(b.lines(), line) })
}

// moves returns the renames that a merge seems to have followed. Since every line
// is unique, two files that have one in common are the same file.
func (m merge) moves() (found []move) {
	for _, from := range slices.Sorted(maps.Keys(m.theirs)) {
		c, mine := m.theirs[from], m.mine[from]
		if m.result[from] != (node{}) || mine == c.from {
			continue
		}
		for _, to := range paths(m.result) {
			added, pending := m.theirs[to]
			switch {
			case mine.kind == "f" && c.to == node{} && m.mine[to] == node{} && added.from == node{} &&
				shareLines(c.from, added.to):
				if m.result[to] != added.to || keeps(c.from, mine, added.to) && !m.contested(from) {
					found = append(found, move{from, to, true})
				}
			case mine == node{} && c.to.kind == "f" && !pending && shareLines(c.from, m.mine[to]):
				if !m.contested(from) || m.result[to] != m.mine[to] {
					found = append(found, move{from, to, false})
				}
			}
		}
	}
	return found
}

// followed returns the merge as if both sides had used the new names of renamed files.
func (m merge) followed() merge {
	moves := m.moves()
	m.theirs = maps.Clone(m.theirs)
	m.mine = maps.Clone(m.mine)
	for _, mv := range moves {
		c := m.theirs[mv.from]
		if mv.byTask {
			c.to = m.theirs[mv.to].to
			m.mine[mv.to] = m.mine[mv.from]
			delete(m.mine, mv.from)
		}
		m.theirs[mv.to] = c
		delete(m.theirs, mv.from)
	}
	return m
}

// selectable returns the pending changes as a command that is given path takes them:
// if that is not "", a file which the user has renamed goes by its new name from then on.
func (s *scenario) selectable(name, path string) delta {
	pending := s.spaces[name].pending()
	if path == "" {
		return pending
	}
	status, err := s.workspace(name).Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	m := merge{theirs: pending, mine: s.real, result: s.planned(status.Review), conflicts: conflictsIn(status.Review)}
	for _, mv := range m.moves() {
		if !mv.byTask && m.result[mv.to] != s.real[mv.to] {
			pending[mv.to] = change{from: s.real[mv.to], to: m.result[mv.to], loose: pending[mv.from].loose}
			delete(pending, mv.from)
		}
	}
	return pending
}
