package cli

import (
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func adoptCommand() command {
	return command{
		name:    "adopt",
		changes: true,
		args:    "OLD-PATH",
		summary: "take over the workspaces of a project that you have copied here, or moved from another disk",
		maxArgs: 1,
		action:  outsideSandbox(adoptAction),
	}
}

func adoptAction(c *call, p *workspace.Project) error {
	if len(c.args) == 0 {
		return c.usage("where was the project?")
	}
	names, err := p.Adopt(context.Background(), c.args[0])
	human := func() { c.say("adopted %s and the undo data", text.Count(len(names), "workspace")) }
	return c.reportUnless(err, human, object{"project": p.Root(), "workspaces": append([]string{}, names...)})
}
