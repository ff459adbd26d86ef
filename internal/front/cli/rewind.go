package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func rewindCommand() command {
	return command{
		name:    "rewind",
		changes: true,
		args:    "STEP",
		summary: "go back to just after a step",
		maxArgs: 1,
		details: "Step 0 is before the first. ws undo brings the later steps back.",
		flags:   []cli.Flag{liveFlag()},
		action:  inKnownWorkspace(rewindAction),
	}
}

func rewindAction(c *call, w *workspace.Workspace) error {
	step, err := strconv.Atoi(strings.Join(c.args, ""))
	if err != nil {
		return c.usage("give the number of a step, from ws log")
	}
	err = w.Rewind(context.Background(), step)
	human := func() { c.say("workspace %q is as it was after step %d", w.Name(), step) }
	return c.reportUnless(err, human, object{"workspace": w.Name(), "step": step})
}
