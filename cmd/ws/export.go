//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func exportCommand() command {
	return command{
		name:    "export",
		changes: true,
		summary: "put the workspace on a new git branch",
		flags:   []cli.Flag{valueFlag("branch", "the `NAME` of the new branch", "b"), liveFlag()},
		details: "The branch has the task's commits, and one more for what it left uncommitted.\n" +
			"The working tree, the index and HEAD stay as they are.",
		action: inWorkspace(exportAction),
	}
}

func exportAction(c *call, w *workspace.Workspace) error {
	branch := c.flags.String("branch")
	commit, err := w.Export(context.Background(), branch)
	if err != nil {
		return err
	}
	human := func() { c.say("workspace %q is on the branch %s, at %.7s", w.Name(), branch, commit) }
	return c.report(human, object{"workspace": w.Name(), "branch": branch, "commit": commit})
}
