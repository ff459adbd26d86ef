//go:build linux

package pending

import (
	"bytes"
	"context"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/text"
)

// replayScript rebases one branch in the workspace. Git runs there on the task's
// configuration and hooks, so it runs as a task. Its arguments are the branch, the
// commit that the workspace found it at, and the one that the user has it at.
const replayScript = `
branch=$1 base=$2 mine=$3
for state in rebase-merge rebase-apply; do
	test ! -e "$(git rev-parse --git-path $state)" || exit 3
done
# The task may have taken in some of the user's commits already.
common=$(git merge-base "$mine" "refs/heads/$branch") && ! git merge-base --is-ancestor "$common" "$base" && base=$common
was=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)
if ! git var GIT_COMMITTER_IDENT >/dev/null 2>&1; then
	export GIT_COMMITTER_NAME="$(git log -1 --format=%cn "$branch" --)" GIT_COMMITTER_EMAIL="$(git log -1 --format=%ce "$branch" --)"
fi
if ! GIT_EDITOR=true git rebase -q --autostash --rebase-merges --onto "$mine" "$base" "$branch"; then
	test -e "$(git rev-parse --git-path rebase-merge)" && exit 3
	exit 1
fi
test -z "$(git ls-files --unmerged)" || exit 4
test "$was" = "$branch" || git checkout -q "$was" --
`

// The script's exit statuses, beside 0 and those of a git that failed.
const (
	replayInProgress   = 3
	replayLeftUnmerged = 4 // uncommitted changes collided when they were put back
)

// replay puts the task's commits on top of the user's, on each branch that both have moved.
func (done *Synced) replay(ctx context.Context, w project.Workspace, sandbox session.Overrides) error {
	diverged, err := divergedBranches(ctx, w)
	if err != nil {
		return err
	}
	for _, d := range diverged {
		branch := strings.TrimPrefix(d.Branch, "refs/heads/")
		if strings.HasPrefix(branch, "-") {
			continue // git would take it for an option; it stays a conflict
		}
		var output bytes.Buffer
		result, err := session.Run(ctx, w, session.Command{
			Argv:    []string{"/bin/sh", "-c", replayScript, "sh", branch, d.Base, d.Mine},
			Label:   []string{"ws", "sync"},
			Dir:     w.Project.Root,
			Stdout:  &output,
			Stderr:  &output,
			Sandbox: sandbox,
			Quiet:   true,
		})
		if err != nil {
			return err
		}
		done.Step = max(done.Step, result.Step)
		if result.ExitCode != 0 {
			done.Conflicts = append(done.Conflicts, d.Branch)
			return replayError(w, branch, result.ExitCode, output.String())
		}
		done.Replayed = append(done.Replayed, branch)
	}
	return nil
}

func divergedBranches(ctx context.Context, w project.Workspace) (diverged []gitstate.Diverged, _ error) {
	err := session.AtRest(ctx, w, func(h *store.Head) error {
		entries, err := w.Project.Store.Layers.Fold(h.Layers())
		if err != nil {
			return err
		}
		diverged, err = w.Project.Repo().Diverged(ctx, entries)
		return err
	})
	return diverged, err
}

func replayError(w project.Workspace, branch string, status int, output string) error {
	name := text.Path(branch)
	switch status {
	case replayInProgress:
		return fault.New(fault.Conflict, "the task's commits on %s collide with yours; a rebase is in progress in the workspace", name).
			Next("settle it there, as with ws shell%[1]s: edit, git add, git rebase --continue; "+
				"or give up with: ws try%[1]s git rebase --abort", w.Flag())
	case replayLeftUnmerged:
		return fault.New(fault.Conflict, "the task's commits are on top of yours on %s, but uncommitted changes collide with them", name).
			Next("ws try%s git status shows where; git stash list there still has those changes", w.Flag())
	}
	const mostOutput = 500
	said := strings.TrimSpace(output[max(len(output)-mostOutput, 0):])
	return fault.New(fault.Conflict, "git could not put the task's commits on top of yours on %s: %s", name, text.Line(said)).
		Next("remove the cause in the workspace and sync again, or keep both lines with: ws export%s --branch NAME", w.Flag())
}
