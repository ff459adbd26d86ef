package cli

import (
	"context"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func exportCommand() command {
	return command{
		name:    "export",
		changes: true,
		summary: "put the workspace on a git branch, for you to push",
		flags: []cli.Flag{
			valueFlag("branch", "the `NAME` of the branch (default: the workspace's)", "b"),
			valueFlag("message", "the `MESSAGE` of the commit (default: from the steps' labels)", "m"),
			allowFlag(),
			liveFlag(),
		},
		details: "The branch has the task's commits, and one more for the lines that it left uncommitted, " +
			"without yours.\n" +
			"The working tree, the index and HEAD stay as they are. Each export builds on the last.",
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
	done, err := w.Export(context.Background(), o)
	return c.reportUnless(err, func() {
		c.say("exported workspace %q: your repository has the branch %s, at %.7s",
			w.Name(), text.Path(done.Branch), done.Commit)
		if done.Rewritten {
			// The lease alone would overwrite what others had pushed before the user's last fetch.
			const flags = "--force-with-lease --force-if-includes"
			c.say("it was rebased or rewound since its last export, so a push needs %s", flags)
		}
	}, done, object{"workspace": w.Name()})
}
