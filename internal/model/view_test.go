//go:build linux

package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/workspace"
)

// peek returns what a task would see, without making a step, and whether it was told of conflicts.
func (s *scenario) peek(name string) (view tree, conflicts []string) {
	if s.live != nil && s.live.name == name {
		conflicts = s.live.awaitView()
		return s.live.look(""), conflicts
	}
	if len(s.spaces[name].steps) == 0 {
		return s.real, nil // a quiet run would close it
	}
	var out strings.Builder
	result, err := s.workspace(name).Run(s.t.Context(), workspace.Command{
		Argv:    []string{"sh", "-c", listing + "list"},
		Stdout:  &out,
		Quiet:   true,
		Sandbox: workspace.Sandbox{Backend: s.backends[s.operations%len(s.backends)]},
	})
	s.must(err)
	if result.Step != 0 {
		s.fail("catching up made step %d in workspace %s", result.Step, name)
	}
	return parseTree(out.String()), result.Conflicts
}

// checkView wants a task to see the files that applying would give, or to hear why not.
func (s *scenario) checkView(name string) {
	status, err := s.workspace(name).Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	view, told := s.peek(name)
	conflicts := conflictsIn(status.Review)
	// On a line of its own, a view can't always take in the user's uncommitted edits, though an
	// apply leaves them alone.
	if len(conflicts) == 0 && len(told) > 0 && !s.spaces[name].hasParted {
		s.fail("a task in %s is told of conflicts in %q, and the review has none", name, told)
	}
	differences := s.viewDifferences(name, status, view)
	if len(differences) > 0 {
		s.fail("from what applying %s would give to what a task sees:%v", name, differences)
	}
	for path, c := range s.spaces[name].pending() {
		if slices.Contains(told, path) && view[path] != c.to && !c.raced && !c.loose {
			s.fail("%s is in conflict, so a task in %s should find it as %q, not %q", path, name, c.to, view[path])
		}
	}
}

// commitAfterUser has a task commit all that it sees, just after the user has committed a line.
func (s *scenario) commitAfterUser() {
	name, path, line := s.anyName(), s.busyPath(), s.uniqueLine()
	s.step(func() { s.runIn(name, s.expand("echo LINE >> PATH; git add PATH")) })
	s.step(func() { s.userRuns(fmt.Sprintf("sed -i 1i%[1]s %[2]s; git commit -qm %[1]s %[2]s", line, path)) })
	if _, conflicts := s.peek(name); len(conflicts) > 0 {
		return
	}
	task := s.open(name, false)
	before := task.begin(name)
	after := task.look(s.expand(pick(s, []string{"git commit -qm LINE", "git commit -qam LINE"})))
	script := fmt.Sprintf("git show HEAD 2>/dev/null | grep -qx -e -%s && echo node f 0 undone; echo end", line)
	removed := task.ask("", script)
	if len(removed) > 0 {
		s.fail("the task's commit takes back %s, which the user has committed", line)
	}
	task.close(name, compare(before, after))
}

// staysApart reports whether a workspace is on another branch than the user, and applying would not switch to that.
func (s *scenario) staysApart(name string, view tree) bool {
	pending := s.spaces[name].pending()
	head, switches := pending[headFact]
	return s.parted(pending) && (!switches || head.loose) && view[headFact] != s.real[headFact]
}

// viewDifferences compares a task's files with those that applying would give, apart from conflicts.
func (s *scenario) viewDifferences(name string, status *workspace.Status, view tree) delta {
	conflicts := conflictsIn(status.Review)
	if s.staysApart(name, view) {
		return nil
	}
	differences := s.unexcused(name, compare(s.planned(status.Review), view), s.real)
	inGit := slices.ContainsFunc(conflicts, func(path string) bool { return within(path, ".git") })
	maps.DeleteFunc(differences, func(path string, _ change) bool {
		return isFact(path) || inGit || merge{conflicts: conflicts}.contested(path)
	})
	return differences
}

// unexcused takes differences from an apply's result to a view. It leaves out the user's uncommitted
// edits that a workspace on its own line lacks, in a file that it has changed and the apply leaves alone.
func (s *scenario) unexcused(name string, differences delta, real tree) delta {
	pending := s.spaces[name].pending()
	position, ownLine := pending[positionFact]
	parted := ownLine && (position.loose || position.from != real[positionFact])
	maps.DeleteFunc(differences, func(path string, c change) bool {
		_, changed := pending[path]
		return parted && changed && c.from == real[path] && !isFact(path)
	})
	return differences
}
