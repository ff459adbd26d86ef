package model

import (
	"errors"
	"reflect"
	"slices"

	"github.com/ws/ws/workspace"
)

// parting is a vocabulary in which both sides commit, switch and stash with uncommitted lines about.
var parting = vocabulary{
	start: git.start,
	paths: git.paths,
	commands: []string{
		"echo LINE >> PATH", "echo LINE >> PATH", "sed -i 1iLINE PATH", "sed -i 2d PATH", "sed -i '$d' PATH",
		"git add PATH", "git rm -q PATH", "git checkout -q PATH", "git reset -q", "git rm -q --cached PATH",
		"git commit -qam LINE", "git commit -qm LINE PATH", "echo LINE >> PATH; git add PATH; git commit -qm LINE",
		"sed -i 3iLINE PATH; git commit -qm LINE PATH", "git commit -q --allow-empty --amend -m LINE",
		"git reset -q --hard HEAD~", "git switch -q BRANCH", "git switch -qc LINE", "git switch -qc LINE",
		"git switch -q --detach BRANCH", "git merge -qm LINE BRANCH || git merge --abort",
		"git rebase -q BRANCH || git rebase --abort", "git reset -q HEAD~", "git add -A; git commit -qm LINE",
		"git commit -qa --amend -m LINE", "git cherry-pick BRANCH || git cherry-pick --abort",
		"git stash push -qm LINE; git switch -q BRANCH; git stash pop -q || git reset -q --hard",
		"git stash push -qm LINE", "git stash drop -q", "git stash pop -q || git reset -q --hard",
	},
}

// playParted plays rounds in which a task and the user go their own ways, and the task's work is then applied.
func playParted(s *scenario, length int) {
	s.userRuns(s.expand(s.vocabulary.start))
	for range length / 3 {
		s.operations++
		s.userRuns(s.script())
		if s.random.IntN(2) == 0 {
			s.partBesideTask()
		} else {
			s.part()
		}
		s.tell("ws discard")
		_, err := s.workspace("default").Discard(s.t.Context(), workspace.DiscardOptions{})
		s.must(err)
	}
}

// part plays one round.
func (s *scenario) part() {
	f := fork{ground: s.usersCheckout()}
	_, f.task = s.tasksCheckouts()
	stamps := s.stamps()
	s.userRuns(s.script())
	if s.live != nil {
		s.live.hurry()
		s.checkpoint()
	}
	if s.live != nil && s.live.backend == "overlay" {
		f.raced = compare(stamps, s.stamps())
		for path, lines := range s.usersCheckout().files {
			if f.raced[path] != (change{}) && slices.Equal(lines, f.task.files[path]) {
				f.ground.files[path] = lines // the task may as well have found the file so
			}
		}
	}
	if s.review().Still != "" && s.random.IntN(2) == 0 {
		found, left := s.tasksCheckouts()
		if users := s.usersCheckout(); found.commit == users.commit && !reflect.DeepEqual(found.files, f.task.files) {
			f.ground = users // the two have met again, so the workspace has followed
		}
		f.task = left
	}
	f.mine = s.usersCheckout()
	if s.live != nil {
		s.checkpoint()
	}
	s.mergeFork(f)
}

// partBesideTask plays one round with a single task, which runs from its start to its end.
func (s *scenario) partBesideTask() {
	s.tell("with --live:")
	s.live = s.open("default", true)
	s.live.passOnAll()
	s.part()
	s.live.end()
	s.live = nil
}

func (s *scenario) checkpoint() {
	_, err := s.workspace("default").Checkpoint(s.t.Context(), "")
	s.must(err)
}

func (s *scenario) review() *workspace.Status {
	status, err := s.workspace("default").Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	return status
}

func (s *scenario) usersCheckout() checkout {
	out, err := s.shell(s.dir, listCheckout)
	s.must(err)
	return parseCheckout(parseTree(out))
}

// tasksCheckouts has a task run a script, and returns what the task finds and what it leaves.
func (s *scenario) tasksCheckouts() (found, left checkout) {
	task := s.live
	if task == nil {
		task = s.open("default", false)
		defer task.end()
	}
	found = parseCheckout(task.ask("", listCheckout))
	return found, parseCheckout(task.ask(s.script(), listCheckout))
}

// mergeFork applies the workspace, after a sync if need be and sometimes if not, and checks every line.
func (s *scenario) mergeFork(f fork) {
	w := s.workspace("default")
	conflicts := conflictsIn(s.review().Review)
	for _, path := range conflicts {
		isFair := func(file string) bool { return within(file, path) && f.mayConflict(file) }
		if !within(path, ".git") && !slices.ContainsFunc(s.vocabulary.paths, isFair) {
			s.fail("%s is in conflict, though only one side has changed it:%s", path, f.describe(path))
		}
	}
	var early []line
	if s.random.IntN(3) == 0 {
		early = s.applyPath(f, pick(s, s.vocabulary.paths))
		conflicts = conflictsIn(s.review().Review)
	}
	var err error
	if len(conflicts) > 0 || s.random.IntN(3) == 0 {
		s.tell("ws sync")
		_, err = w.Sync(s.t.Context(), nil)
	}
	if err == nil {
		s.tell("ws apply")
		_, err = w.Apply(s.t.Context(), workspace.ApplyOptions{})
	}
	if errors.Is(err, workspace.ErrConflict) {
		s.tell("  refused: %v", err)
		s.wantReal("the refusal")
		return
	}
	s.must(err)
	result := s.usersCheckout()
	for _, l := range allLines(f.ground.files, f.task.files, f.mine.files, result.files, result.head) {
		has := result.files.has(l)
		isTasks := has == f.task.files.has(l)
		// A file with no known base is taken as the task has it, provided that a commit keeps all of the user's.
		isWhole := f.raced[l.path] != change{} && !f.mine.files.differs(f.mine.head, l.path)
		isRight := has == f.wants(l, result.head.has(l)) || isTasks && (isWhole || slices.Contains(early, l))
		if !isRight && !f.comesWithReplay(result, l) && !s.goesWithCommits(f, result, l) {
			s.fail("%v is wrong:%s\n\tresult %s", l, f.describe(l.path), result.describe(l.path))
		}
	}
	if s.newOperation("apply") && s.random.IntN(2) == 0 {
		s.undoAndRedo()
	}
}

// applyPath applies one file, and returns the lines that change. Those must be lines that the task has changed.
func (s *scenario) applyPath(f fork, path string) (changed []line) {
	s.tell("ws apply %s", path)
	_, err := s.workspace("default").Apply(s.t.Context(), workspace.ApplyOptions{Paths: []string{path}})
	if errors.Is(err, workspace.ErrConflict) || errors.Is(err, workspace.ErrUsage) {
		s.tell("  refused: %v", err)
		return nil
	}
	s.must(err)
	s.newOperation("apply")
	s.real = s.list(s.dir)
	result := s.usersCheckout()
	for _, l := range allLines(f.mine.files, result.files) {
		has := result.files.has(l)
		if has == f.mine.files.has(l) {
			continue
		}
		// A change that the user has stashed, or left behind with its commit, is the task's.
		isLeft := f.mine.commit != f.ground.commit || f.ground.isUncommitted(l) && !f.task.isUncommitted(l)
		isTasks := has == f.task.files.has(l) && (has != f.ground.files.has(l) || isLeft)
		// The task may have stashed an edit of the user's, and then switched.
		isStashed := f.ground.isUncommitted(l) && has == f.ground.head.has(l)
		if l.path != path || !isTasks && !isStashed {
			s.fail("%v is wrong:%s\n\tresult %s", l, f.describe(l.path), result.describe(l.path))
		}
		changed = append(changed, l)
	}
	return changed
}

// undoAndRedo wants an undo to bring back the project from before the apply, and another apply to repeat the first.
func (s *scenario) undoAndRedo() {
	applied := s.list(s.dir)
	s.tell("ws undo")
	_, err := s.project.Undo(s.t.Context(), workspace.UndoOptions{Live: true})
	s.must(err)
	s.wantReal("the apply, together with its undo,")
	s.tell("ws apply")
	_, err = s.workspace("default").Apply(s.t.Context(), workspace.ApplyOptions{})
	s.must(err)
	s.real = applied
	s.wantReal("applying again")
}
