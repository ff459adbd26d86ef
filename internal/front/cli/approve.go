package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func approveCommand() command {
	return command{
		name:    "approve",
		args:    "[HOST[:PORT]]",
		summary: "list the hosts that tasks were refused, or grant one for a time",
		maxArgs: 1,
		details: "A grant takes effect at once, in a task that is running too.",
		flags: []cli.Flag{
			valueFlag("for", "how long the grant lasts, a `TIME` (default: 15m)"),
			switchFlag("deny", "refuse the host, over any grant, preset or wildcard"),
		},
		action: inWorkspace(approveAction),
	}
}

func approveAction(c *call, w *workspace.Workspace) error {
	ctx := context.Background()
	if len(c.args) == 0 && (c.flags.IsSet("for") || c.flags.IsSet("deny")) {
		return c.usage("which host?")
	}
	if len(c.args) == 0 {
		return c.listRequests(w.Project())
	}
	c.tolerateOutputErrors()
	duration, err := workspace.ParseDuration(cmp.Or(c.flags.String("for"), "15m"))
	if err != nil || duration < 0 {
		return c.usage("--for takes a time such as 10m or 2h")
	}
	if err := c.exclusive("for", "deny"); err != nil {
		return err
	}
	host := c.args[0]
	verdict := "may connect to " + host + " for " + briefDuration(duration)
	if c.flags.Bool("deny") {
		duration = 0
		verdict = "may not connect to " + host
	}
	err = w.Approve(ctx, host, duration)
	human := func() { c.say("tasks in workspace %q %s", w.Name(), verdict) }
	return c.reportUnless(err, human, object{"workspace": w.Name(), "host": host, "granted": duration > 0})
}

func (c *call) listRequests(p *workspace.Project) error {
	requests, err := p.Requests(context.Background())
	if name := c.flags.String("workspace"); name != "" {
		requests = slices.DeleteFunc(requests, func(r workspace.Request) bool { return r.Workspace != name })
	}
	return c.reportUnless(err, func() {
		if len(requests) == 0 {
			c.say("no task has been refused anything")
			return
		}
		rows := [][]string{{"WORKSPACE", "HOST", "STATE", "DETAIL"}}
		for _, r := range requests {
			if r.Verdict == "granted" {
				r.Reason = briefDuration(time.Until(r.Until)) + " left"
			}
			rows = append(rows, []string{r.Workspace, r.Host, r.Verdict, r.Reason})
		}
		table(os.Stdout, rows)
	}, object{"requests": requests})
}
