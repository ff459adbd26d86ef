package cli

import (
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func syncCommand() command {
	return command{
		name:    "sync",
		changes: true,
		summary: "merge your newer edits and commits into the workspace, as a step",
		details: "Conflicts get markers in the workspace, never in the project, and block apply\n" +
			"until they are edited away. On a branch that you both moved, the task's commits are\n" +
			"replayed on yours; if they collide, the rebase stays in progress in the workspace.\n" +
			"A workspace from ws new is only rebased, onto the branch that it came from.",
		flags:  []cli.Flag{liveFlag()},
		action: inKnownWorkspace(syncAction),
	}
}

func syncAction(c *call, w *workspace.Workspace) error {
	done, err := w.Sync(context.Background(), nil)
	keepsBranch, _ := w.KeepsBranch(context.Background()) // the sync has reported a journal that can't be read
	return c.reportEvenIfFailed(err, func() {
		if keepsBranch {
			c.sayRebased(w, done, err)
			return
		}
		c.sayPaths("replayed on your commits", done.Replayed)
		c.sayPaths("merged", done.Merged)
		c.sayPaths("conflict, marked", done.Marked)
		c.sayPaths("conflict", done.Conflicts)
		isMerged := err == nil || len(done.Marked) > 0
		if done.Step > 0 && isMerged && len(done.Conflicts) == 0 {
			c.say("step %d in workspace %q has your edits", done.Step, w.Name())
		} else if err == nil {
			c.say("workspace %q has all your edits already", w.Name())
		}
	}, done)
}

func (c *call) sayPaths(label string, paths []string) {
	for _, path := range paths {
		c.say("%s: %s", label, text.Path(path))
	}
}

func (c *call) sayRebased(w *workspace.Workspace, done workspace.Synced, failure error) {
	c.sayPaths("conflict, marked", done.Marked)
	if len(done.Replayed) > 0 && len(done.Conflicts) == 0 {
		c.say("step %d in workspace %q has taken in the new commits from your repository", done.Step, w.Name())
	} else if failure == nil {
		c.say("workspace %q is up to date", w.Name())
	}
}
