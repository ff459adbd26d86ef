package cli

import (
	"context"
	"strings"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func exportCommand() command {
	return command{
		name:    "export",
		changes: true,
		summary: "put the workspace on a new git branch",
		flags: []cli.Flag{
			valueFlag("branch", "the `NAME` of the new branch", "b"),
			valueFlag("message", "the `MESSAGE` of the commit (default: a list of the steps)", "m"),
			allowFlag(),
			liveFlag(),
		},
		details: "The branch has the task's commits, and one more for the lines that it left uncommitted, " +
			"without yours.\n" +
			"The working tree, the index and HEAD stay as they are.",
		action: inKnownWorkspace(exportAction),
	}
}

func exportAction(c *call, w *workspace.Workspace) error {
	branch := c.flags.String("branch")
	message := c.flags.String("message")
	if c.flags.IsSet("message") && strings.TrimSpace(message) == "" {
		return c.usage("the message is empty")
	}
	o := workspace.ExportOptions{Branch: branch, Message: message}
	if err := c.allow(map[string]*bool{"damaged": &o.AllowDamaged, "dropped": &o.AllowDropped}); err != nil {
		return err
	}
	commit, err := w.Export(context.Background(), o)
	human := func() { c.say("workspace %q is on the branch %s, at %.7s", w.Name(), branch, commit) }
	return c.reportUnless(err, human, object{"workspace": w.Name(), "branch": branch, "commit": commit})
}
