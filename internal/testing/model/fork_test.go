package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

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
		isSameKind := (stash[l.path] == nil) == (f.ground.files[l.path] == nil) // rewriting a file is not deleting it
		userHasStashed = userHasStashed || f.ground.stashes[commit] == nil && hasEdit(stash) && isSameKind
	}
	stashesOf := func(c checkout) []string { return slices.Sorted(maps.Keys(c.stashes)) }
	isRebased := f.task.commit != f.ground.commit && !f.task.files.differs(f.task.head, l.path)
	taskHasMoved := isRebased || !slices.Equal(stashesOf(f.task), stashesOf(f.ground))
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

// comesWithReplay reports whether a line is an uncommitted edit of the ground's that the user has committed, and that
// the result has because a sync has replayed the task's commits on the user's. A rebase brings such an edit back to a
// task that had thrown the edit away.
func (f fork) comesWithReplay(result checkout, l line) bool {
	hasEdit := func(v version) bool { return v.has(l) == f.ground.files.has(l) }
	isReplayed := f.task.commit != f.ground.commit && result.commit != f.task.commit
	isCommitted := hasEdit(f.mine.head) && hasEdit(f.mine.files) && hasEdit(result.head)
	return f.ground.isUncommitted(l) && isReplayed && isCommitted && !f.task.isUncommitted(l) && hasEdit(result.files)
}

// goesWithCommits reports whether a line is an uncommitted edit of the ground's that the user's commits have since
// collided with, and whether the result has it as the side does whose commits HEAD has come from. The user's commits
// may hold a later wording of the edit, so the edit can't be carried from one side's commit to the other's.
func (s *scenario) goesWithCommits(f fork, result checkout, l line) bool {
	if !f.ground.isUncommitted(l) {
		return false
	}
	script := ""
	for name, v := range map[string]version{"old": f.ground.head, "edited": f.ground.files, "new": f.mine.head} {
		script += fmt.Sprintf("printf '%%s\\n' %s > %s; ", strings.Join(v[l.path], " "), name)
	}
	_, err := s.shell(s.home, script+"git merge-file edited old new")
	if err == nil && len(f.mine.head[l.path]) > 0 {
		return false
	}
	side := f.mine
	if result.commit == f.task.commit && result.commit != f.mine.commit {
		side = f.task
	}
	return result.files.has(l) == side.files.has(l)
}

// mayConflict reports whether both sides have changed a file, or the user has edits to a file that a switch changes.
func (f fork) mayConflict(path string) bool {
	hasChanged := func(c checkout) bool {
		return c.files.differs(f.ground.files, path) || c.head.differs(f.ground.head, path)
	}
	isInTheWay := f.mine.files.differs(f.mine.head, path) && f.mine.head.differs(f.task.head, path)
	isRaced := f.raced != nil && (hasChanged(f.task) || f.raced[path] != change{}) // stamps miss a short-lived file
	return hasChanged(f.task) && hasChanged(f.mine) || isInTheWay || isRaced
}

func (f fork) describe(path string) string {
	return fmt.Sprintf("\n\tground %s\n\ttask   %s\n\tmine   %s",
		f.ground.describe(path), f.task.describe(path), f.mine.describe(path))
}
