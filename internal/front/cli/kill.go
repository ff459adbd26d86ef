package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func killCommand() command {
	return command{
		name:    "kill",
		changes: true,
		summary: "stop every process in the workspace, keeping its changes",
		details: "It also deletes a Job on Kubernetes that the workspace is the parent or an attempt of.\n" +
			"The attempts that have ended are collected first, and the changes of the others are lost.",
		flags:  []cli.Flag{valueFlag("grace", "send SIGTERM first, and SIGKILL only after `TIME`, such as 10s")},
		action: inWorkspace(killAction),
	}
}

func killAction(c *call, w *workspace.Workspace) error {
	grace, err := c.grace()
	if err != nil {
		return err
	}
	killed, err := w.Terminate(context.Background(), grace)
	if err != nil {
		return err
	}
	jobs, err := w.Project().Jobs(context.Background())
	for _, job := range jobs {
		if job.Involves(w.Name()) {
			err = errors.Join(err, job.Kill(context.Background()))
			killed = true
		}
	}
	if err == nil && !killed { // a Job's parent need never have run anything itself
		err = w.CheckKnown(context.Background())
	}
	return c.reportUnless(err, func() {
		if killed {
			c.say("stopped the task in workspace %q", w.Name())
		} else {
			c.say("no task is running in workspace %q", w.Name())
		}
	}, object{"workspace": w.Name(), "killed": killed})
}

// grace parses --grace. Here 0 means no time at all, whereas for the sandbox's limits it means no limit.
func (c *call) grace() (time.Duration, error) {
	given := strings.TrimSpace(c.flags.String("grace"))
	isZero := strings.TrimRight(given, "smh") == "0"
	if !c.flags.IsSet("grace") || isZero {
		return 0, nil
	}
	grace, err := workspace.ParseDuration(given)
	if err != nil {
		return 0, c.usage("--grace: %v", err)
	}
	if grace < 0 {
		return 0, c.usage("--grace needs a limit, such as 10s; 0 kills at once")
	}
	return grace, nil
}
