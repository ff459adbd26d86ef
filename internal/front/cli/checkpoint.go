package cli

import (
	"context"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func checkpointCommand() command {
	return command{
		name:    "checkpoint",
		changes: true,
		summary: "make a step of what the running task has changed so far",
		details: "The task goes on. It works inside the sandbox too.",
		flags:   []cli.Flag{valueFlag("message", "show `LABEL` in the log", "m")},
		action:  checkpointAction,
	}
}

func checkpointAction(c *call) error {
	done, err := c.checkpoint(c.flags.String("message"))
	return c.reportUnless(err, func() {
		switch {
		case done.Step > 0:
			c.say("step %d in workspace %q", done.Step, done.Workspace)
		case done.Running:
			c.say("nothing has changed in workspace %q since its last step", done.Workspace)
		default:
			c.say("no task is running in workspace %q, so its steps have all its changes", done.Workspace)
		}
	}, done)
}

func (c *call) checkpoint(label string) (workspace.Checkpointed, error) {
	own := workspace.Inside()
	namesOther := c.flags.IsSet("project") || c.flags.IsSet("workspace") && c.flags.String("workspace") != own
	if own != "" && !namesOther {
		return workspace.CheckpointInside(label)
	}
	w, err := c.workspace()
	if err == nil {
		err = w.CheckKnown(context.Background())
	}
	if err != nil {
		return workspace.Checkpointed{}, err
	}
	return w.Checkpoint(context.Background(), label)
}

func liveFlag() cli.Flag {
	return switchFlag("live",
		"go ahead though a task is running: make a checkpoint first, and let the task see the result")
}
