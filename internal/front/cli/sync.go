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
			"replayed on yours; if they collide, the rebase stays in progress in the workspace.",
		flags:  []cli.Flag{liveFlag()},
		action: inKnownWorkspace(syncAction),
	}
}

func syncAction(c *call, w *workspace.Workspace) error {
	done, err := w.Sync(context.Background(), nil)
	return c.reportEvenIfFailed(err, func() {
		c.sayPaths("replayed on your commits", done.Replayed)
		c.sayPaths("merged", done.Merged)
		c.sayPaths("conflict, marked", done.Marked)
		c.sayPaths("conflict", done.Conflicts)
		if done.Step > 0 && len(done.Conflicts) == 0 {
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
