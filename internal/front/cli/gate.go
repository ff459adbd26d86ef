package cli

import (
	"os"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func gateCommand() command {
	return command{
		name:    "gate",
		changes: true,
		args:    "[-- CMD [ARG…]]",
		summary: "run the checks, or CMD, on exactly what is being committed",
		maxArgs: anyNumber,
		wraps:   true,
		details: "The working tree is not touched, except to merge in what fixers changed.\n" +
			"Of CMD's edits to staged files, those that it stages itself are kept.",
		flags: []cli.Flag{
			switchFlag("all", "check every tracked file; one that a fixer would change fails"),
			valueFlag("from", "like --all, for the files changed since the merge base with `REF`"),
			switchFlag("fix", "keep all of CMD's edits to staged files"),
			allowFlag(),
		},
		action: inProject(gateAction),
	}
}

func gateAction(c *call, p *workspace.Project) error {
	o := workspace.GateOptions{
		Argv:   c.args,
		Fix:    c.flags.Bool("fix"),
		All:    c.flags.Bool("all"),
		From:   c.flags.String("from"),
		Allow:  c.flags.StringSlice("allow"),
		Stdout: os.Stdout,
		Stderr: os.Stderr,
	}
	if c.json {
		o.Stdout = os.Stderr
	}
	done, err := p.Gate(interruptible(), o)
	if done == nil {
		return err
	}
	human := func() {
		c.explain(&done.Outcome, true)
		if err == nil && len(done.Fixed) > 0 {
			takeBack := "; take it back with: ws undo"
			if os.Getenv("WS_SANDBOX") != "" {
				takeBack = "" // the user's ws knows the fixes only as changes of the task
			}
			c.say("fixed and staged %s%s", text.Some(done.Fixed, 5), takeBack)
		}
	}
	report := c.ifJSON(func() any { return done.Report() })
	return c.reportEvenIfFailed(err, human, report, object{"ok": err == nil, "fixed": done.Fixed})
}
