package cli

import (
	"fmt"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func assessCommand() command {
	return command{
		name:    "assess",
		args:    "[CMD [ARG…]]",
		summary: "rank a command low, medium or high, without running it",
		maxArgs: anyNumber,
		wraps:   true,
		details: "This is advice. The sandbox is the guard.",
		flags:   []cli.Flag{valueFlag("c", "the shell `SCRIPT` to rank")},
		action:  assessAction,
	}
}

func assessAction(c *call) error {
	script := c.flags.String("c")
	if c.flags.IsSet("c") == (len(c.args) > 0) {
		return c.usage("give either -c SCRIPT or a command")
	}
	if len(c.args) > 0 {
		script = text.Script(c.args)
	}
	verdict := workspace.Assess(script)
	return c.report(func() {
		fmt.Println(verdict.Level)
		for _, reason := range verdict.Reasons {
			fmt.Println("  " + text.Line(reason))
		}
	}, verdict)
}
