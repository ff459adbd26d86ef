package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// An operation is a git command that can stop half-way and be continued, such as a merge or a rebase.

// operationSigns are the parts that are there for as long as an operation is half done.
var operationSigns = []struct{ name, operation string }{
	{"rebase-merge/head-name", "rebase"},
	{"rebase-apply/head-name", "rebase"},
	{"rebase-apply/next", "rebase or git am"},
	{"MERGE_HEAD", "merge"},
	{"CHERRY_PICK_HEAD", "cherry-pick"},
	{"REVERT_HEAD", "revert"},
	{"sequencer/head", "cherry-pick or revert"},
}

var rebaseDirs = []string{"rebase-merge", "rebase-apply"}

// Operation names the operation that is half done in a worktree; "" if there is none. The function has says whether the
// worktree has a part.
func Operation(has func(name string) bool) string {
	for _, sign := range operationSigns {
		if has(sign.name) {
			return sign.operation
		}
	}
	return ""
}

// IsOfOperation reports whether a part is one of the files that a half-done operation keeps.
func IsOfOperation(name string) bool {
	_, own := CutWorktree(name)
	return strings.HasPrefix(own, "MERGE_") || fsx.WithinAny(own, []string{
		"rebase-merge", "rebase-apply", "sequencer", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "AUTO_MERGE",
	})
}

// usersOperation names the operation that the user has half done in a worktree; "" if there is none. An operation does
// not count if the task started from it and carried it on, or has the same operation half done.
func (m *merger) usersOperation(worktree string) string {
	return Operation(func(name string) bool {
		isTasks := m.isChanged(worktree+name) && m.base.Has(worktree+name)
		return m.real.Has(worktree+name) && !isTasks && !agree(m.task, m.real, worktree+name)
	})
}

// namedByOperation returns the words of a part that may name objects which git needs to continue or abort an operation.
// Other words may be among the result, since Objects.AreWhole ignores them.
func namedByOperation(name, content string) (words []string) {
	_, own := CutWorktree(name)
	isRef := strings.HasSuffix(own, "_HEAD") || own == "MERGE_AUTOSTASH"
	hasCommits := IsOfOperation(name) &&
		slices.Contains([]string{"onto", "orig-head", "head", "autostash", "git-rebase-todo"}, fsx.Base(name))
	if !isRef && !hasCommits {
		return nil
	}
	for line := range strings.Lines(content) {
		fields := strings.Fields(line)
		words = append(words, fields[:min(len(fields), 2)]...) // a name, or a command and a name
	}
	return words
}

// checkRebases refuses the task's half-done rebase of a branch that has moved since the rebase began. git rebase
// --continue would fail at the end, and git rebase --abort would reset the branch and lose the user's move.
func (m *merger) checkRebases() {
	for _, name := range m.changed {
		dir, isStart := strings.CutSuffix(name, "/orig-head")
		branch := m.task.Value(dir + "/head-name")
		if !isStart || !IsOfOperation(name) || !IsRefName(branch) || m.State.Value(branch) == m.task.Value(name) {
			continue
		}
		if m.refuse(dir, "it is a rebase of "+branch+", which you have moved since") {
			continue
		}
		for _, part := range m.changed {
			if fsx.Beneath(part, dir) {
				m.State.take(part, m.real)
			}
		}
	}
}
