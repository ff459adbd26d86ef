//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/workspace"
)

func killCommand() command {
	return command{
		name: "kill", changes: true, summary: "stop every process in the workspace, keeping its changes",
		action: inWorkspace(func(c *call, w *workspace.Workspace) error {
			killed, err := w.Kill(context.Background())
			if err != nil {
				return err
			}
			return c.report(func() {
				c.say("%s in workspace %q", map[bool]string{true: "stopped the task", false: "no task is running"}[killed], w.Name())
			}, object{"workspace": w.Name(), "killed": killed})
		}),
	}
}
