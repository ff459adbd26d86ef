package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/workspace"
)

// parting is a vocabulary in which both sides commit, switch and stash with uncommitted lines about.
var parting = vocabulary{
	start: git.start,
	paths: git.paths,
	commands: []string{
		"echo LINE >> PATH", "echo LINE >> PATH", "sed -i 1iLINE PATH", "sed -i 2d PATH", "sed -i '$d' PATH",
		"git add PATH", "git rm -q PATH", "git checkout -q PATH", "git reset -q",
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

// fork is two checkouts that have parted from a third, the ground.
type fork struct {
	ground, task, mine checkout
	// raced has the real files that the user has written beneath a task's unsealed changes. If the task has written
	// such a file too, ws can't tell which version the task saw.
	raced delta
}

// wants reports whether the files must have a line once the two sides are merged, given whether HEAD then has it.
// Committed lines go with HEAD, and each side's uncommitted edits are carried along.
func (f fork) wants(l line, isInHead bool) bool {
	switch {
	case f.ground.isUncommitted(l):
		return f.wantsShared(l, isInHead)
	case f.mine.isUncommitted(l) && f.mine.files.has(l) != f.ground.files.has(l):
		return f.mine.files.has(l)
	case f.task.isUncommitted(l):
		return f.task.files.has(l)
	case f.mine.isUncommitted(l):
		return f.mine.files.has(l)
	}
	return isInHead
}

// wantsShared is wants for an uncommitted edit that both sides began with: the addition of a line, or its removal.
// The edit stays unless one side takes it back. But git's moves on one side don't take back what the other side has
// committed.
func (f fork) wantsShared(l line, isInHead bool) bool {
	hasEdit := func(v version) bool { return v.has(l) == f.ground.files.has(l) }
	hasCommitted := func(c checkout) bool { return hasEdit(c.head) && hasEdit(c.files) }
	userHasStashed := false
	for commit, stash := range f.mine.stashes {
		userHasStashed = userHasStashed || f.ground.stashes[commit] == nil && hasEdit(stash)
	}
	stashesOf := func(c checkout) []string { return slices.Sorted(maps.Keys(c.stashes)) }
	taskHasMoved := f.task.commit != f.ground.commit || !slices.Equal(stashesOf(f.task), stashesOf(f.ground))
	// A file that the ground lacks is the user's own once the user has written in it.
	isUsersFile := f.ground.files[l.path] == nil && f.mine.files.differs(f.mine.head, l.path)
	switch {
	case hasCommitted(f.task) && userHasStashed && !hasEdit(f.mine.files) && !isUsersFile:
		return isInHead
	case hasCommitted(f.mine) && taskHasMoved && !hasEdit(f.task.files) && !f.task.isUncommitted(l):
		return isInHead
	case !hasEdit(f.task.files):
		return f.task.files.has(l)
	}
	return f.mine.files.has(l)
}

// mayBeReworded reports whether a line is an uncommitted edit of the ground's, in a place that the user's commits have
// changed since. Those commits may hold a later wording of the edit, so either side's version of the line is right.
func (s *scenario) mayBeReworded(f fork, l line) bool {
	if !f.ground.isUncommitted(l) {
		return false
	}
	script := ""
	for name, v := range map[string]version{"old": f.ground.head, "edited": f.ground.files, "new": f.mine.head} {
		script += fmt.Sprintf("printf '%%s\\n' %s > %s; ", strings.Join(v[l.path], " "), name)
	}
	_, err := s.shell(s.home, script+"git merge-file edited old new")
	return err != nil || len(f.mine.head[l.path]) == 0
}

// mayConflict reports whether both sides have changed a file, or the user has edits to a file that a switch changes.
func (f fork) mayConflict(path string) bool {
	hasChanged := func(c checkout) bool {
		return c.files.differs(f.ground.files, path) || c.head.differs(f.ground.head, path)
	}
	isInTheWay := f.mine.files.differs(f.mine.head, path) && f.mine.head.differs(f.task.head, path)
	return hasChanged(f.task) && hasChanged(f.mine) || isInTheWay || f.raced[path] != change{}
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
	f.task = s.tasksCheckout()
	stamps := s.stamps()
	s.userRuns(s.script())
	if s.live != nil {
		s.live.hurry()
		s.checkpoint()
	}
	if s.live != nil && s.live.backend == "overlay" {
		f.raced = compare(stamps, s.stamps())
	}
	if s.review().Still != "" && s.random.IntN(2) == 0 {
		f.task = s.tasksCheckout()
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
	s.live.commands.Close()
	s.must(<-s.live.ended)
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

// tasksCheckout has a task run a script, and returns what the task leaves.
func (s *scenario) tasksCheckout() checkout {
	if s.live != nil {
		return parseCheckout(s.live.ask(s.script(), listCheckout))
	}
	task := s.open("default", false)
	left := task.ask(s.script(), listCheckout)
	task.commands.Close()
	s.must(<-task.ended)
	return parseCheckout(left)
}

// mergeFork applies the workspace, after a sync if need be and sometimes if not, and checks every line.
func (s *scenario) mergeFork(f fork) {
	w := s.workspace("default")
	conflicts := conflictsIn(s.review().Review)
	for _, path := range conflicts {
		if !within(path, ".git") && !f.mayConflict(path) {
			s.fail("%s is in conflict, though only one side has changed it:%s", path, f.describe(path))
		}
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
		isKept := has && f.mine.files.has(l) || has == f.task.files.has(l)
		if has != f.wants(l, result.head.has(l)) && !(isKept && s.mayBeReworded(f, l)) {
			s.fail("%v is wrong:%s\n\tresult %s", l, f.describe(l.path), result.describe(l.path))
		}
	}
	if s.newOperation("apply") && s.random.IntN(2) == 0 {
		s.undoAndRedo()
	}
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

func (f fork) describe(path string) string {
	return fmt.Sprintf("\n\tground %s\n\ttask   %s\n\tmine   %s",
		f.ground.describe(path), f.task.describe(path), f.mine.describe(path))
}
