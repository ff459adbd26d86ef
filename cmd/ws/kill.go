//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/workspace"
)

func killCommand() command {
	return command{
		name:    "kill",
		changes: true,
		summary: "stop every process in the workspace, keeping its changes",
		action:  inWorkspace(killAction),
	}
}

func killAction(c *call, w *workspace.Workspace) error {
	killed, err := w.Kill(context.Background())
	if err != nil {
		return err
	}
	return c.report(func() {
		if killed {
			c.say("stopped the task in workspace %q", w.Name())
		} else {
			c.say("no task is running in workspace %q", w.Name())
		}
	}, object{"workspace": w.Name(), "killed": killed})
}
