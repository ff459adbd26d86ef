//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func discardCommand() command {
	return command{
		name:    "discard",
		changes: true,
		args:    "[PATH…]",
		summary: "drop the changes",
		most:    anyNumber,
		flags: []cli.Flag{
			dryRunFlag(),
			liveFlag(),
			excludeFlag(),
			switchFlag("purge",
				"free the space at once, with that of its rewinds and earlier discards; this can't be undone"),
		},
		action: inWorkspace(discardAction),
	}
}

func discardAction(c *call, w *workspace.Workspace) error {
	o := workspace.DiscardOptions{Paths: c.paths(), DryRun: c.flags.Bool("dry-run"), Purge: c.flags.Bool("purge")}
	done, err := w.Discard(context.Background(), o)
	if err != nil {
		return err
	}
	return c.report(func() { c.sayDiscarded(w, o, done) }, done)
}

func (c *call) sayDiscarded(w *workspace.Workspace, o workspace.DiscardOptions, done workspace.Discarded) {
	what := "workspace \"" + w.Name() + "\""
	if done.Pending > 0 {
		named := workspace.NamedPaths(o.Paths)
		dropped := text.Count(len(named), "path")
		if len(named) == 0 {
			dropped = "all that is not excluded"
		}
		what = dropped + ", leaving " + text.Count(done.Pending, "change") + " in " + what
	}
	switch {
	case !done.Existed && done.Purged > 0 && o.DryRun:
		c.say("would purge what was discarded from %s", what)
	case !done.Existed && done.Purged > 0:
		c.say("purged what was discarded from %s", what)
	case !done.Existed:
		c.say("nothing to discard in %s", what)
	case o.DryRun:
		c.say("would discard %s", what)
	case done.Undoable:
		c.say("discarded %s; bring it back with: ws undo", what)
	default:
		c.say("discarded %s", what)
	}
}
