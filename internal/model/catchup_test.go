//go:build linux

package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// start is what a task began with.
type start struct {
	view, real tree
	stamps     tree // they tell what the task touches without changing it
	pending    delta
	conflicts  []string
	ownLine    bool
	parted     bool
}

// parted reports whether a workspace is on a line of its own, and the user has moved HEAD since.
func (s *scenario) parted(pending delta) bool {
	position, ownLine := pending[positionFact]
	return ownLine && (position.loose || position.from != s.real[positionFact])
}

// noteParting reports whether a workspace has ever been parted from the user's line.
func (s *scenario) noteParting(name string, conflicts []string) bool {
	now, exists := s.spaces[name]
	now.hasParted = now.hasParted || s.parted(now.pending()) || slices.Contains(conflicts, ".git/HEAD")
	if exists {
		s.spaces[name] = now
	}
	return now.hasParted
}

// begin returns the task's first view.
func (task *session) begin(name string) tree {
	pending := task.spaces[name].pending()
	_, ownLine := pending[positionFact]
	task.start.view = task.look("")
	task.start.stamps = task.ask("", "stamps")
	task.start.real = task.real
	task.start.pending = pending
	task.start.ownLine = ownLine
	task.start.parted = task.parted(pending)
	return task.start.view
}

// adopted returns the merges that a task has built on, which become the bases of its changes.
func (st start) adopted(touched delta, steps []delta) delta {
	used := slices.Collect(maps.Keys(touched))
	startsLine := false
	for _, changes := range steps {
		used = slices.AppendSeq(used, maps.Keys(changes))
		_, movesHead := changes[positionFact]
		startsLine = startsLine || movesHead && !st.ownLine
	}
	isUsed := func(path string) bool {
		if strings.HasPrefix(path, indexFacts) {
			path = ".git/index"
		}
		return startsLine || slices.ContainsFunc(used, func(other string) bool {
			return path == "." || within(other, path)
		})
	}
	adopted := delta{}
	adopt := func(path string) {
		adopted[path] = change{from: st.real[path], to: st.view[path], raced: st.pending[path].raced}
	}
	isCovered := func(path string) bool {
		return slices.ContainsFunc(used, func(other string) bool {
			return within(path, other) && st.view[other].kind != "d"
		})
	}
	for path, c := range st.pending {
		if isUsed(path) && !st.kept(path) {
			adopt(path)
		} else if isCovered(path) && c.to == (node{}) && st.real[path] == (node{}) {
			adopted[path] = change{from: c.from, raced: true, agreed: true}
		}
	}
	moves := merge{theirs: st.pending, mine: st.real, result: st.view, conflicts: st.conflicts}.moves()
	if slices.ContainsFunc(moves, func(mv move) bool { return isUsed(mv.from) || isUsed(mv.to) }) {
		for _, mv := range moves {
			adopt(mv.from)
			adopt(mv.to)
		}
	}
	return adopted
}

// kept reports whether the task got a path as the workspace has it.
func (st start) kept(path string) bool {
	if isFact(path) {
		return path == positionFact || st.ownLine && path == headFact || merge{conflicts: st.conflicts}.contested(path)
	}
	holdsConflict := slices.ContainsFunc(st.conflicts, func(conflict string) bool { return within(conflict, path) })
	return slices.Contains(st.conflicts, path) || holdsConflict && st.real[path].kind != "d"
}

// loosen marks changes whose bases depend on commits, which the model does not follow.
func loosen(changes delta) delta {
	for path, c := range changes {
		c.loose = true
		changes[path] = c
	}
	return changes
}

// noteLines remembers which lines a task has removed.
func (s *scenario) noteLines(changes delta) {
	for _, c := range changes {
		for _, line := range c.from.lines() {
			s.removed[line] = s.removed[line] || !slices.Contains(c.to.lines(), line)
		}
	}
}

// excuses returns the paths that a merge's usual check can't judge, since they go by commits.
// It checks those itself: no line is gone that is only the task's, or only in the user's file.
func (s *scenario) excuses(m merge, parted bool) func(path string) bool {
	if s.vocabulary.isPlain() {
		return nil
	}
	return func(path string) bool {
		c, mine, result := m.theirs[path], m.mine[path], m.result[path]
		if strings.HasPrefix(path, gitFacts+"refs/heads/") && mine != c.from && s.containsBoth(result, mine, c.to) {
			return true
		}
		if strings.HasPrefix(path, indexFacts) {
			_, pending := m.theirs[path]
			return parted || c.loose || pending && mine != c.from // staged files merge by line too
		}
		if !c.loose && (!parted || isFact(path)) {
			return false
		}
		if isFact(path) || m.contested(path) || m.contested(headFact) && m.prefer != "" {
			return true
		}
		for _, line := range c.to.lines() {
			// A commit can be applied without its files.
			if s.unapplied[line] && !m.undo && !slices.Contains(result.lines(), line) && !s.isCommitted(line) {
				s.fail("the task's %s is lost from %s", line, path)
			}
		}
		for _, line := range mine.lines() {
			if !slices.Contains(result.lines(), line) && !s.removed[line] && !s.isCommitted(line) {
				s.fail("the user's uncommitted %s is lost from %s", line, path)
			}
		}
		return true
	}
}

func (s *scenario) containsBoth(result, mine, theirs node) bool {
	_, err := s.shell(s.dir, fmt.Sprintf("git merge-base --is-ancestor %s %s && git merge-base --is-ancestor %s %[2]s",
		mine.content, result.content, theirs.content))
	return err == nil && mine.content != "" && theirs.content != ""
}

func (s *scenario) isCommitted(line string) bool {
	_, err := s.shell(s.dir, "git log --all --reflog -p -m | grep -qxF -e '+"+line+"'")
	return err == nil
}
