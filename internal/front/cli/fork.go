package cli

import (
	"context"
	"strings"

	"github.com/ws/ws/workspace"
)

func forkCommand() command {
	return command{
		name:    "fork",
		changes: true,
		args:    "NAME",
		summary: "copy the workspace under a new name",
		maxArgs: 1,
		action:  inKnownWorkspace(forkAction),
	}
}

func forkAction(c *call, w *workspace.Workspace) error {
	fork, err := w.Fork(context.Background(), strings.Join(c.args, ""))
	if err != nil {
		return err
	}
	human := func() { c.say("forked %q as %q; use it with: ws try -w %[2]s CMD", w.Name(), fork.Name()) }
	return c.report(human, object{"workspace": fork.Name(), "from": w.Name()})
}
