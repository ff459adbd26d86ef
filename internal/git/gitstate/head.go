package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/config"
)

// HEAD is what a worktree has checked out. As a part, a HEAD is the file HEAD followed by a line with the branch's
// commit, so committing changes the part too. The commit is recorded because the working files and the index were made
// for that commit, wherever the branch goes later.
type HEAD struct {
	Branch string // in full; "" if HEAD is detached
	Commit string // "" before the branch's first commit
}

// ParseHEAD reads a HEAD part, and ignores any lines after the commit.
func ParseHEAD(content string) HEAD {
	first, rest, _ := strings.Cut(content, "\n")
	branch, isSymbolic := strings.CutPrefix(first, "ref:")
	if !isSymbolic {
		return HEAD{Commit: strings.TrimSpace(first)}
	}
	commit, _, _ := strings.Cut(rest, "\n")
	return HEAD{Branch: strings.TrimSpace(branch), Commit: commit}
}

// Part is the reverse of ParseHEAD.
func (h HEAD) Part() string {
	if h.Branch == "" {
		return h.Commit + "\n"
	}
	return h.Target() + "\n" + h.Commit + "\n"
}

// Target returns what the file HEAD says.
func (h HEAD) Target() string {
	if h.Branch == "" {
		return h.Commit
	}
	return "ref: " + h.Branch
}

// heads returns the three versions of a HEAD. If the task has not moved it, base and task are zero.
func (m *merger) heads(name string) (base, task, real HEAD) {
	if m.isChanged(name) {
		base, task = ParseHEAD(m.base[name]), ParseHEAD(m.task[name])
	}
	return base, task, ParseHEAD(m.real[name])
}

// mergeHEAD switches a HEAD if the task did. mergeRefs must run first, because the switch depends on where the merge
// leaves the new branch.
func (m *merger) mergeHEAD(name string) {
	base, task, real := m.heads(name)
	if !m.task.Has(name) || task.Target() == base.Target() || task.Target() == real.Target() {
		return
	}
	if real.Target() != base.Target() && !m.settle(name, "you and the task both switched HEAD") {
		m.keepHEAD(name)
		return
	}
	if why := m.whyNotSwitch(name, task); why != "" && !m.refuse(name, why) {
		if m.Prefer(name) == diff.Mine {
			m.keepHEAD(name)
		}
		return
	}
	m.State[name] = task.Part()
	m.noteMove(Move{name, real.Target(), task.Target()}, base.Target())
}

// keepHEAD leaves a HEAD as the user has it, and takes back any move of the user's checked-out branch. A moved branch
// would no longer match the working files.
func (m *merger) keepHEAD(name string) {
	branch := ParseHEAD(m.real[name]).Branch
	m.stays[logOf(name)] = true
	m.stays[logOf(branch)] = true
	m.State.take(branch, m.real)
	m.State.take(logOf(branch), m.real)
	m.Moves = slices.DeleteFunc(m.Moves, func(move Move) bool { return move.Name == branch })
	m.Overrides = slices.DeleteFunc(m.Overrides, func(o Override) bool { return o.Name == branch })
}

// whyNotSwitch says why a HEAD can't go where the task left it; "" if it can.
func (m *merger) whyNotSwitch(name string, to HEAD) string {
	worktree, _ := CutWorktree(name)
	if why := m.CantSwitch[worktree]; why != "" {
		return why
	}
	if operation := m.usersOperation(worktree); operation != "" {
		return "it would switch in the middle of your " + operation + "; finish or abort that first"
	}
	switch {
	case IsObjectName(to.Target()) && !m.Objects.AreWhole(to.Commit):
		return ObjectsGone
	case IsObjectName(to.Target()):
		return ""
	case !IsRefName(to.Branch):
		return "it would name neither a branch nor a commit"
	case m.isHeldElsewhere(to.Branch, worktree):
		return "it would switch to " + to.Branch + ", which you have checked out in another worktree"
	}
	switch m.State.Value(m.State.Resolve(to.Branch)) {
	case to.Commit:
		return ""
	case "":
		return "it would switch to " + to.Branch + ", which you have deleted"
	}
	return "it would switch to " + to.Branch + ", which you have moved"
}

// checkouts returns the real worktrees that have working files: all but the main worktree of a bare repository.
func (m *merger) checkouts() []string {
	bare, _ := config.Get([]byte(m.real["config"]), "core.bare")
	return slices.DeleteFunc(m.real.worktrees(), func(worktree string) bool { return worktree == "" && bare == "true" })
}

// isHeldElsewhere reports whether another worktree has a branch checked out and is not switched away by the task. Git
// allows a branch in only one worktree at a time.
func (m *merger) isHeldElsewhere(branch, worktree string) bool {
	return slices.ContainsFunc(m.checkouts(), func(other string) bool {
		base, task, real := m.heads(other + "HEAD")
		return other != worktree && real.Branch == branch && task.Target() == base.Target()
	})
}

// branchesInUse says, by name, why moving a branch would put it out of step with the files of a worktree.
func (m *merger) branchesInUse() map[string]string {
	why := map[string]string{}
	for _, worktree := range m.checkouts() {
		base, task, real := m.heads(worktree + "HEAD")
		switch {
		case !m.isChanged(worktree + "HEAD"):
			why[m.real.Resolve(real.Branch)] = "you have it checked out, and the task did not"
		case task.Target() == base.Target() && real.Target() != base.Target():
			why[m.real.Resolve(real.Branch)] = "you have checked it out since"
			why[m.real.Resolve(base.Branch)] = "you have switched away from it, or not yet to it, " +
				"so its commits and their files would part; git switch to it first"
		}
		if operation := m.usersOperation(worktree); operation != "" {
			branch := m.real.Resolve(real.Branch)
			why[branch] = "you are in the middle of a " + operation + "; finish or abort that first"
		}
		for _, dir := range rebaseDirs {
			if name := worktree + dir + "/head-name"; !m.isChanged(name) {
				why[m.real.Value(name)] = "you are rebasing it; finish or abort that first"
			}
		}
	}
	return why
}

// settleHEADs updates the commit in each HEAD part to where the merge has left the branch. In a merge for a task, a
// HEAD that is in conflict, or whose branch is, first goes back to the task's version.
func (m *merger) settleHEADs() {
	for _, name := range m.changedOf(HEADPart) {
		_, task, _ := m.heads(name)
		isContested := m.Conflicts[name] != "" || m.Conflicts[m.real.Resolve(task.Branch)] != ""
		if isContested && m.ForTask && m.task.Has(name) {
			m.State.take(name, m.task)
			m.Base.take(name, m.base)
		}
	}
	for _, worktree := range m.State.worktrees() {
		head := ParseHEAD(m.State[worktree+"HEAD"])
		if head.Branch != "" {
			head.Commit = m.State.Value(m.State.Resolve(head.Branch))
			m.State[worktree+"HEAD"] = head.Part()
		}
	}
}
