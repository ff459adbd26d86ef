package model

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/workspace"
)

// clean is a vocabulary in which every command leaves a clean working tree clean. Then nothing
// that ws does may make one dirty, on either side: HEAD, the index and the files move together or not at all.
var clean = vocabulary{
	start: git.start,
	paths: git.paths,
	commands: []string{
		"echo LINE >> PATH; git add -A; git commit -qm LINE", "git rm -q PATH; git commit -qm LINE",
		"mkdir -p d; touch d/LINE; git add -A; git commit -qm LINE", "touch LINE; git add -A; git commit -qm LINE",
		"git commit -q --allow-empty --amend -m LINE", "git reset -q --hard HEAD~", "git reset -q --hard BRANCH",
		"git switch -q BRANCH", "git switch -q BRANCH", "git switch -q -", "git switch -qc BRANCH",
		"git switch -q --detach BRANCH", "git branch -f BRANCH", "git branch -qD y",
		"git merge -qm LINE BRANCH || git merge --abort", "git rebase -q BRANCH || git rebase --abort",
		"git read-tree HEAD; git status", "git gc -q",
	},
}

// cleanScenario plays that vocabulary. It needs no model, so the user can also take the task's commits.
type cleanScenario struct {
	*scenario
	name string // the workspace of the present move
}

func playClean(base *scenario, length int) {
	s := &cleanScenario{scenario: base}
	s.userRuns(s.expand(s.vocabulary.start))
	moves := []func(){
		func() { s.userRuns(s.command()) },
		func() { s.userRuns(s.command()) },
		func() { s.taskRuns(s.command()) },
		func() { s.taskRuns(s.command()) },
		func() { s.taskRuns(s.command()) },
		func() { s.taskRuns(s.command() + "; " + s.command()) },
		s.bothSwitch,
		s.userTakesCommits,
		s.applyAll,
		s.undoLatest,
		s.syncOrDiscard,
		s.forkAnew,
	}
	for range length {
		s.operations++
		if name := pick(s.scenario, []string{"default", "default", "default", "fork"}); name != s.name {
			s.name = name
			s.wantClean() // the project has moved since this one was looked at
		}
		pick(s.scenario, moves)()
		s.wantClean()
	}
	for _, s.name = range []string{"default", "fork"} {
		s.applyAll()
		s.wantClean()
	}
}

func (s *cleanScenario) forkAnew() {
	s.name = "fork"
	s.discardAll()
	s.tell("ws fork -w default fork")
	_, err := s.workspace("default").Fork(s.t.Context(), "fork")
	s.mayRefuse(err)
}

func (s *cleanScenario) command() string { return s.expand(pick(s.scenario, s.vocabulary.commands)) }

func (s *cleanScenario) taskRuns(script string) {
	backend := pick(s.scenario, s.backends)
	s.tell("ws try -w %s --backend %s: %s", s.name, backend, script)
	_, err := s.workspace(s.name).Run(s.t.Context(), workspace.Command{
		Argv:    []string{"sh", "-c", quietly(script)},
		Sandbox: workspace.Sandbox{Backend: backend},
	})
	s.must(err)
}

func (s *cleanScenario) bothSwitch() {
	script := s.expand(pick(s.scenario, []string{"git switch -q BRANCH", "git switch -q --detach BRANCH"}))
	s.taskRuns(script)
	s.userRuns(script)
}

func (s *cleanScenario) userTakesCommits() {
	branch := s.uniqueLine()
	s.tell("ws export -w %s --branch %s", s.name, branch)
	_, err := s.workspace(s.name).Export(s.t.Context(), workspace.ExportOptions{Branch: branch})
	s.mayRefuse(err)
	ways := []string{"git switch -q ", "git switch -q --detach ", "git merge -q --ff-only ", "git reset -q --hard "}
	s.userRuns(pick(s.scenario, ways) + branch + pick(s.scenario, []string{"", "", "~"}))
}

func (s *cleanScenario) applyAll() {
	s.tell("ws apply -w %s", s.name)
	_, err := s.workspace(s.name).Apply(s.t.Context(), workspace.ApplyOptions{})
	s.mayRefuse(err)
	if err != nil && s.random.IntN(2) == 0 {
		s.discardAll()
	}
}

func (s *cleanScenario) discardAll() {
	s.tell("ws discard -w %s", s.name)
	_, err := s.workspace(s.name).Discard(s.t.Context(), workspace.DiscardOptions{})
	s.must(err)
}

func (s *cleanScenario) undoLatest() {
	s.tell("ws undo")
	undone, err := s.project.Undo(s.t.Context(), workspace.UndoOptions{})
	s.mayRefuse(err)
	if err == nil && undone.Operation == "discard" {
		s.name = undone.Workspace
		s.discardAll() // it may have gone for being dirty
	}
}

func (s *cleanScenario) syncOrDiscard() {
	s.tell("ws sync -w %s", s.name)
	_, err := s.workspace(s.name).Sync(s.t.Context(), nil)
	s.mayRefuse(err)
	if err != nil {
		s.discardAll() // it holds markers, or half a rebase
	}
}

func (s *cleanScenario) mayRefuse(err error) {
	if errors.Is(err, workspace.ErrConflict) || errors.Is(err, workspace.ErrUsage) {
		s.tell("  refused: %v", err)
		return
	}
	s.must(err)
}

func (s *cleanScenario) wantClean() {
	const status = "git --no-optional-locks status --porcelain"
	real, err := s.shell(s.dir, status)
	if err != nil || real != "" {
		s.fail("the project is dirty:\n%s", real)
	}
	var view strings.Builder
	result, err := s.workspace(s.name).Run(s.t.Context(), workspace.Command{
		Argv:    strings.Fields(status),
		Stdout:  &view,
		Stderr:  &view,
		Quiet:   true,
		Sandbox: workspace.Sandbox{Backend: pick(s.scenario, s.backends)},
	})
	s.must(err)
	if view.Len() == 0 {
		return
	}
	// A branch that the user has checked out, and that a task moved from elsewhere, is at odds with the files.
	branch, _ := s.shell(s.dir, "git symbolic-ref -q HEAD") // none if HEAD is detached
	if !slices.Contains(result.Conflicts, ".git/"+strings.TrimSpace(branch)) {
		s.fail("a task in %s finds the project dirty:\n%s", s.name, view.String())
	}
	s.discardAll()
}
