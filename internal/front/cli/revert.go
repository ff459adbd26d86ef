package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func revertCommand() command {
	return command{
		name:    "revert",
		changes: true,
		args:    "STEP",
		summary: "take back one step, and keep the later ones",
		maxArgs: 1,
		details: "The result is a new step, which ws undo takes back. If later work collides with the step,\n" +
			"nothing changes. Commits are never rewritten: for a step that made some, use git revert.",
		flags:  []cli.Flag{liveFlag()},
		action: inKnownWorkspace(revertAction),
	}
}

func revertAction(c *call, w *workspace.Workspace) error {
	step, err := strconv.Atoi(strings.Join(c.args, ""))
	if err != nil {
		return c.usage("give the number of a step, from ws log")
	}
	done, err := w.Revert(context.Background(), step)
	return c.reportEvenIfFailed(err, func() {
		for _, conflict := range done.Conflicts {
			c.say("conflict: %s: %s", text.Path(conflict.Path), conflict.Reason)
		}
		if err == nil {
			c.sayReverted(w, done)
		}
	}, done)
}

func (c *call) sayReverted(w *workspace.Workspace, done workspace.Reverted) {
	if len(done.Stale) > 0 {
		c.say("built again since, and left for your next build: %s", text.Line(text.Some(done.Stale, 3)))
	}
	if done.Step == 0 {
		c.say("workspace %q has no change of step %d to take back", w.Name(), done.Reverted)
		return
	}
	c.say("step %d in workspace %q takes back step %d, in %s",
		done.Step, w.Name(), done.Reverted, text.Count(len(done.Paths), "file"))
	if done.Uncommitted {
		c.say("the later commits stay as they are, and the revert is not committed")
	}
}
