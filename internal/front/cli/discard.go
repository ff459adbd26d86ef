package cli

import (
	"cmp"
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/front/tui"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func discardCommand() command {
	return command{
		name:    "discard",
		changes: true,
		args:    "[PATH…]",
		summary: "drop the changes",
		maxArgs: anyNumber,
		flags: []cli.Flag{
			dryRunFlag(),
			liveFlag(),
			excludeFlag(),
			switchFlag("patch", "ask about each hunk", "p"),
			switchFlag("purge",
				"free the space at once, with that of its rewinds and earlier discards; this can't be undone"),
		},
		action: inKnownWorkspace(discardAction),
	}
}

func discardAction(c *call, w *workspace.Workspace) error {
	o := workspace.DiscardOptions{Paths: c.paths(), DryRun: c.flags.Bool("dry-run"), Purge: c.flags.Bool("purge")}
	if c.flags.Bool("patch") {
		chosen, err := c.chooseToDiscard(w, &o)
		if err != nil || !chosen {
			return err
		}
	}
	done, err := w.Discard(context.Background(), o)
	return c.reportUnless(err, func() { c.sayDiscarded(w, o, done) }, done)
}

// chooseToDiscard narrows the options down to the hunks that the user picks, and reports whether there are any.
func (c *call) chooseToDiscard(w *workspace.Workspace, o *workspace.DiscardOptions) (bool, error) {
	ctx := context.Background()
	style, err := c.style()
	if err := cmp.Or(err, c.exclusive("patch", "json"), c.exclusive("patch", "purge")); err != nil {
		return false, err
	}
	style.Outside = true
	// The digest is that of everything, and is taken first so that it can't be newer than what is shown.
	all, err := w.Review(ctx, workspace.ReviewOptions{})
	shown := all
	if err == nil && len(o.Paths) > 0 {
		shown, err = w.Review(ctx, workspace.ReviewOptions{Paths: o.Paths})
	}
	if err != nil {
		return false, err
	}
	choice, err := tui.AskToDiscard(shown.Review, style)
	if err != nil || choice == nil {
		c.say("nothing was discarded")
		return false, err
	}
	o.Paths = choice.Paths
	o.Keep = choice.Keep
	o.Expect = all.Digest()
	return true, nil
}

func (c *call) sayDiscarded(w *workspace.Workspace, o workspace.DiscardOptions, done workspace.Discarded) {
	what := "workspace \"" + w.Name() + "\""
	if done.Pending > 0 {
		named := workspace.NamedPaths(o.Paths)
		dropped := text.Count(len(named), "path")
		if c.flags.Bool("patch") {
			dropped = "what you chose"
		} else if len(named) == 0 {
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
