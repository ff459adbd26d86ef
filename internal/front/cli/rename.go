package cli

import (
	"context"

	"github.com/ws/ws/workspace"
)

func renameCommand() command {
	return command{
		name:    "rename",
		changes: true,
		args:    "OLD NEW",
		summary: "give a workspace another name",
		maxArgs: 2,
		action:  outsideSandbox(renameAction),
	}
}

func renameAction(c *call, p *workspace.Project) error {
	if len(c.args) != 2 || c.args[0] == "" || c.flags.IsSet("workspace") {
		return c.usage("give the old name and the new one")
	}
	w, err := p.Workspace(c.args[0])
	if err == nil {
		w, err = w.Rename(context.Background(), c.args[1])
	}
	if err != nil {
		return err
	}
	human := func() { c.say("workspace %q is called %q now", c.args[0], w.Name()) }
	return c.report(human, object{"workspace": w.Name(), "from": c.args[0]})
}
