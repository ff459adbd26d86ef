//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func gcCommand() command {
	return command{
		name: "gc", summary: "free old undo data and discarded workspaces", flags: []cli.Flag{allFlag()},
		details: "It also runs by itself, at most once an hour. Pending work and the latest undo stay.",
		action: inProject(func(c *call, p *workspace.Project) error {
			results, err := each(c, p, func(p *workspace.Project, ctx context.Context) ([]workspace.Collected, error) {
				done, err := p.GC(ctx)
				return []workspace.Collected{done}, err
			})
			var total workspace.Collected
			for _, done := range results {
				total.Expired, total.Freed = total.Expired+done.Expired, total.Freed+done.Freed
			}
			return c.unless(err, func() {
				c.say("freed %s; %s can no longer be undone", text.Size(total.Freed), text.Count(total.Expired, "operation"))
			}, total)
		}),
	}
}
