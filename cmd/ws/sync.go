//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/workspace"
)

func syncCommand() command {
	return command{
		name: "sync", changes: true, summary: "merge your newer edits into the workspace, as a step",
		details: "Conflicts get markers in the workspace, never in the project, and block apply\nuntil they are edited away.",
		action: inWorkspace(func(c *call, w *workspace.Workspace) error {
			done, err := w.Sync(context.Background(), nil)
			return c.conclude(err, func() {
				for i, names := range [][]string{done.Merged, done.Marked, done.Conflicts} {
					for _, name := range names {
						c.say("%s: %s", []string{"merged", "conflict, marked", "conflict"}[i], text.Path(name))
					}
				}
				if done.Step > 0 {
					c.say("step %d in workspace %q has your edits", done.Step, w.Name())
				} else if err == nil {
					c.say("workspace %q has all your edits already", w.Name())
				}
			}, done)
		}),
	}
}
