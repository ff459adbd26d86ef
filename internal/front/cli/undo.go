package cli

import (
	"fmt"

	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func undoCommand() command {
	return command{
		name:    "undo",
		changes: true,
		summary: "take back the latest apply, discard, rewind or revert",
		details: "Run it again for the one before. The changes return to their workspace, and your\n" +
			"later edits are kept. With -w, only that workspace's operations count.",
		flags: []cli.Flag{
			dryRunFlag(),
			liveFlag(),
			valueFlag("prefer",
				"settle conflicts for `SIDE`: mine keeps a later edit, workspace what was there before the apply"),
			allowFlag(),
		},
		action: inKnownWorkspace(undoAction),
	}
}

func undoAction(c *call, w *workspace.Workspace) error {
	o := workspace.UndoOptions{
		Workspace: c.flags.String("workspace"),
		Live:      c.flags.Bool("live"),
		DryRun:    c.flags.Bool("dry-run"),
		Prefer:    workspace.Prefer(c.flags.String("prefer")),
	}
	for _, rule := range c.flags.StringSlice("allow") {
		switch rule {
		case review.InUse:
			o.AllowInUse = true
		case review.Unchecked:
			o.AllowUnchecked = true
		default:
			return c.usage("only in-use and unchecked can stop an undo, not %q", rule)
		}
	}
	done, err := w.Project().Undo(interruptible(), o)
	if done == nil || done.Review == nil {
		return err
	}
	human := func() {
		c.explain(&done.Outcome, true)
		if err == nil {
			c.sayUndone(done, o.DryRun)
		}
	}
	report := c.ifJSON(func() any { return done.Report() })
	return c.reportEvenIfFailed(err, human, report, object{"operation": done.Operation})
}

func (c *call) sayUndone(done *workspace.Undone, dryRun bool) {
	if done.Operation == "" {
		c.say("nothing to undo")
		return
	}
	c.nameDropped(&done.Outcome, dryRun)
	what := done.Operation
	if what == "gate" {
		what = "gate's fixes"
	}
	if summary := done.Summary(false); summary != "" {
		what += " of " + summary
	}
	what += " (" + ago(done.Time) + ")"
	if dryRun {
		c.say("would undo the %s", what)
		return
	}
	if done.Workspace != "" {
		what += fmt.Sprintf("; the changes are pending in workspace %q", done.Workspace)
	}
	c.say("undid the %s", what)
}
