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
	if len(conflicts) == 0 && len(told) > 0 && !s.spaces[name].hasParted {
		s.fail("a task in %s is told of conflicts in %q, and the review has none", name, told)
	}
	differences := s.viewDifferences(name, status, view)
	if len(differences) > 0 {
		s.fail("from what a task in %s should see to what it sees:%v", name, differences)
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

// viewDifferences compares a task's files with those that applying would give, apart from conflicts.
// If the workspace stands still, it compares them, HEAD, the index and the stash with what the last task left.
func (s *scenario) viewDifferences(name string, status *workspace.Status, view tree) delta {
	conflicts := conflictsIn(status.Review)
	differences := compare(s.planned(status.Review), view)
	inGit := slices.ContainsFunc(conflicts, func(path string) bool { return within(path, ".git") })
	maps.DeleteFunc(differences, func(path string, _ change) bool {
		return isFact(path) || inGit || merge{conflicts: conflicts}.contested(path)
	})
	now := s.spaces[name]
	isBack := view[positionFact] == s.real[positionFact] && len(differences) == 0
	// Where both sides have moved HEAD, the model can't tell whether the task has put its own back.
	followsAgain := now.pending()[positionFact].loose && status.Still == ""
	switch {
	case !standsStill(now.pending()), followsAgain:
		return differences
	case now.left == nil || isBack:
		return nil
	}
	differences = compare(now.left, view)
	maps.DeleteFunc(differences, func(path string, _ change) bool {
		_, isPruned := s.pruned.Load(path)
		return isPruned || isFact(path) && path != positionFact && !(start{still: true}).isOwn(path)
	})
	return differences
}
