package model

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/review"
)

// start is what a task began with.
type start struct {
	view, real tree
	stamps     tree // they tell what the task touches without changing it
	pending    delta
	conflicts  []string
	still      bool
	parted     bool
}

// standsStill reports whether pending changes make a workspace keep its ground.
func standsStill(pending delta) bool {
	for path := range pending {
		if path == positionFact || strings.HasPrefix(path, stashFacts) {
			return true
		}
	}
	return false
}

// parted reports whether a workspace stands still, and the user has moved HEAD since. It also does if the task has
// moved HEAD and the user has stashed since, for the stashed lines that the task has committed are then the task's.
func (s *scenario) parted(name string) bool {
	now := s.spaces[name]
	pending := now.pending()
	position, hasMoved := pending[positionFact]
	if !hasMoved {
		return standsStill(pending) && now.stoodAt != s.real[positionFact]
	}
	isNew := func(stash string) bool { return !slices.Contains(now.stashes, stash) }
	hasStashed := slices.ContainsFunc(s.real[stashOrder].lines(), isNew)
	return position.loose || position.from != s.real[positionFact] || hasStashed
}

// noteParting reports whether a workspace has ever been parted from the user's line.
func (s *scenario) noteParting(name string, conflicts []string) bool {
	now, exists := s.spaces[name]
	now.hasParted = now.hasParted || s.parted(name) || slices.Contains(conflicts, ".git/HEAD")
	if exists {
		s.spaces[name] = now
	}
	return now.hasParted
}

// begin returns the task's first view.
func (task *session) begin(name string) tree {
	pending := task.spaces[name].pending()
	task.start.view = task.look("")
	task.start.stamps = task.ask("", "stamps")
	task.start.real = task.real
	task.start.pending = pending
	task.start.still = standsStill(pending)
	task.start.parted = task.parted(name)
	return task.start.view
}

// adopted returns the merges that a task has built on, which become the bases of its changes.
func (st start) adopted(touched delta, steps []delta) delta {
	var used []string
	beginsStanding := false
	for _, changes := range steps {
		used = slices.AppendSeq(used, maps.Keys(changes))
		beginsStanding = beginsStanding || standsStill(changes) && !st.still
	}
	changed := slices.Clone(used)
	used = slices.AppendSeq(used, maps.Keys(touched))
	isUsed := func(path string) bool {
		if strings.HasPrefix(path, indexFacts) {
			path = ".git/index"
		}
		return beginsStanding || slices.ContainsFunc(used, func(other string) bool {
			return path == "." || within(other, path)
		})
	}
	adopted := delta{}
	adopt := func(path string) {
		earlier := st.pending[path]
		base := st.real[path]
		for _, changes := range slices.Backward(slices.Concat([]delta{{path: {to: st.view[path]}}}, steps)) {
			if c, isWritten := changes[path]; isWritten && !beginsStanding {
				base = earlier.nextBase(base, c.to)
				break
			}
		}
		adopted[path] = change{
			from: base, to: st.view[path],
			raced: earlier.raced, uncertain: earlier.uncertain, remade: earlier.remade,
		}
	}
	isCovered := func(path string) bool {
		return !st.still && slices.ContainsFunc(used, func(other string) bool {
			return within(path, other) && st.view[other].kind != "d"
		})
	}
	for path, c := range st.pending {
		isSameDir := c.to.kind == "d" && c.to == st.real[path]
		isRef := strings.HasPrefix(path, gitFacts+"refs/")
		holdsChange := slices.ContainsFunc(changed, func(other string) bool { return within(other, path) })
		if isUsed(path) && isSameDir && !holdsChange {
			// Both have left the directory the same, and the task has only touched it, of which a copy has no trace.
			adopted[path] = change{from: c.from, to: c.to, raced: true, agreed: true}
		} else if isUsed(path) && !st.kept(path) {
			adopt(path)
		} else if (isCovered(path) || isRef) && c.to == (node{}) && st.real[path] == (node{}) {
			adopted[path] = change{from: c.from, raced: true, agreed: true} // both have deleted it
		}
	}
	moves := merge{theirs: st.pending, mine: st.real, result: st.view, conflicts: st.conflicts}.moves()
	isBuiltOn := func(mv move) bool {
		isInRemoved := slices.ContainsFunc(steps, func(changes delta) bool {
			dir, isChanged := changes[filepath.Dir(mv.from)]
			return isChanged && dir.to.kind != "d"
		})
		return isUsed(mv.from) || isUsed(mv.to) || isInRemoved
	}
	if !st.still && slices.ContainsFunc(moves, isBuiltOn) {
		for _, mv := range moves {
			adopt(mv.from)
			adopt(mv.to)
		}
	}
	return adopted
}

// nextBase returns the base of a pending file that has been merged with the user's version mine, and now holds written.
// The task's own lines stay the task's, though the user has them too. Package diff has the test of that choice.
func (c change) nextBase(mine, written node) node {
	if c.from.kind == "f" && c.to.kind == "f" && mine.kind == "f" && written.kind == "f" && !c.to.hasMarkers() {
		base, theirs := []byte(c.from.content), []byte(c.to.content)
		mine.content = string(diff.WithoutShared(base, []byte(mine.content), theirs, []byte(written.content)))
	}
	return mine
}

// kept reports whether the task got a path as the workspace has it.
func (st start) kept(path string) bool {
	if isFact(path) {
		return path == positionFact || st.isOwn(path) || merge{conflicts: st.conflicts}.contested(path)
	}
	holdsConflict := slices.ContainsFunc(st.conflicts, func(conflict string) bool { return within(conflict, path) })
	return st.still || slices.Contains(st.conflicts, path) || holdsConflict && st.real[path].kind != "d"
}

// isOwn reports whether a fact is one that the workspace keeps, because it stands still.
func (st start) isOwn(fact string) bool {
	return st.still && (fact == headFact || strings.HasPrefix(fact, indexFacts) || strings.HasPrefix(fact, stashFacts))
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

// byLine returns a test for the paths whose bases go by commits, which the model does not follow. It judges each such
// file line by line: none of the task's is gone, and none of the user's unless their HEAD has left its commit.
func (s *scenario) byLine(m merge, parted bool) func(path string) bool {
	if s.vocabulary.isPlain() {
		return nil
	}
	return func(path string) bool {
		c, mine, result := m.theirs[path], m.mine[path], m.result[path]
		if strings.HasPrefix(path, gitFacts+"refs/heads/") && mine != c.from && s.containsBoth(result, mine, c.to) {
			return true
		}
		// A detached HEAD is merged as a branch is. The user may also have checked out the task's commit by a name.
		isDetached := path == headFact && !strings.HasPrefix(c.to.content, "ref: ")
		if isDetached && mine != c.from && s.containsBoth(m.result.commit(), m.mine.commit(), c.to) {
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
		versions := fmt.Sprintf("base %q, workspace %q, mine %q, result %q", c.from, c.to, mine, result)
		for _, line := range c.to.lines() {
			// A commit can be applied without its files, and then undone into another workspace.
			holder := cmp.Or(s.undoneInto[line], m.workspace)
			isDue := s.unapplied[line] && !m.undo && holder == m.workspace
			if isDue && !slices.Contains(result.lines(), line) && !s.willBeCommitted(m, line) {
				s.fail("the task's %s is lost from %s: %s", line, path, versions)
			}
		}
		for _, line := range mine.lines() {
			isUndone := m.undo && slices.Contains(c.from.lines(), line) && !slices.Contains(c.to.lines(), line)
			isGone := !slices.Contains(result.lines(), line) && !s.removed[line] && !isUndone
			if isGone && (!m.movesHead || !s.isCommitted(line)) {
				s.fail("the user's %s is lost from %s: %s", line, path, versions)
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

func (s *scenario) isCommitted(line string) bool { return slices.Contains(s.committedLines(), line) }

// committedLines returns the lines that any commit of the real repository adds.
func (s *scenario) committedLines() []string {
	if s.vocabulary.isPlain() {
		return nil
	}
	out, _ := s.shell(s.dir, "git log --all --reflog -p -m 2>/dev/null | sed -n 's/^+line/line/p'")
	return strings.Fields(out)
}

// willBeCommitted reports whether a commit has a line after a merge. A review shows the lines that only commits hold.
func (s *scenario) willBeCommitted(m merge, line string) bool {
	var shown strings.Builder
	if m.review != nil {
		s.must(m.review.WriteDiff(s.t.Context(), &shown, review.Style{}))
	}
	return slices.Contains(strings.Fields(shown.String()), "+"+line) || s.isCommitted(line)
}
