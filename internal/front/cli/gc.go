package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func gcCommand() command {
	return command{
		name:    "gc",
		changes: true,
		summary: "free old undo data, discarded workspaces, kept copies and unused images",
		details: "It also runs by itself, once an hour or sooner if there is much to free, " +
			"and then leaves images and recent copies.\n" +
			"Pending work stays, and so does the latest undo of a project that is still there.",
		flags: []cli.Flag{
			allFlag(),
			switchFlag("removed", "with --all, also delete all that is kept of projects that are no longer there, "+
				"even if only moved or unmounted; pending work too"),
		},
		action: inProject(gcAction),
	}
}

func gcAction(c *call, p *workspace.Project) error {
	if c.flags.Bool("removed") && !c.flags.Bool("all") {
		return c.usage("--removed goes with --all")
	}
	results, err := fromProjects(c, p, c.collect)
	total, imagesErr := p.CollectImages(context.Background())
	err = errors.Join(err, imagesErr)
	for _, done := range results {
		total.Expired += done.Expired
		total.Freed += done.Freed
	}
	return c.reportUnless(err, func() {
		c.say("freed %s; %s can no longer be undone", text.Size(total.Freed), text.Count(total.Expired, "operation"))
	}, total)
}

func (c *call) collect(p *workspace.Project, ctx context.Context) ([]workspace.Collected, error) {
	if p.Removed() && c.flags.Bool("removed") {
		names, _ := p.Names(ctx) // a damaged journal can be forgotten too
		done, err := p.Forget(ctx)
		if err == nil {
			c.say("forgot %s, with the pending work of: %s", text.Path(p.Root()),
				cmp.Or(text.Some(names, 20), "no workspace"))
		}
		return []workspace.Collected{done}, err
	}
	done, err := p.GC(ctx)
	if err != nil || !p.Removed() {
		return []workspace.Collected{done}, err
	}
	names, err := p.Names(ctx)
	if len(names) > 0 {
		c.say("%s is no longer there, and has pending work in %s; "+
			"move it back, or drop that with: ws gc --all --removed",
			text.Path(p.Root()), text.Count(len(names), "workspace"))
	}
	return []workspace.Collected{done}, err
}
