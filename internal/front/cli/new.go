package cli

import (
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func newCommand() command {
	return command{
		name:    "new",
		changes: true,
		args:    "NAME",
		summary: "start a workspace on a git branch of its own, with your ignored files and none of your edits",
		maxArgs: 1,
		flags:   []cli.Flag{valueFlag("from", "start the branch at `REV` (default: HEAD)")},
		details: "If you have the branch already, the workspace goes on with it, and REV is what it came from.",
		action:  outsideSandbox(newAction),
	}
}

func newAction(c *call, p *workspace.Project) error {
	if c.flags.IsSet("workspace") {
		return c.usage("the workspace gets the branch's name; ws rename gives it another")
	}
	if c.flags.IsSet("from") && c.flags.String("from") == "" {
		return c.usage("the revision is empty")
	}
	branch := strings.Join(c.args, "")
	w, err := p.New(interruptible(), branch, c.flags.String("from"))
	if err != nil {
		return err
	}
	human := func() {
		c.say("workspace %q is on the branch %s", w.Name(), text.Path(branch))
		c.say("next: ws shell%[1]s | ws agent%[1]s NAME | ws mount%[1]s", nameFlag(w.Name()))
	}
	return c.report(human, object{"workspace": w.Name(), "branch": branch})
}
