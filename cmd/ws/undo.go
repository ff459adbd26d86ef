//go:build linux

package main

import (
	"fmt"

	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func undoCommand() command {
	return command{
		name: "undo", changes: true, summary: "take back the latest apply, discard or rewind",
		details: "Run it again for the one before. The changes return to their workspace, and your\nlater edits are kept. With -w, only that workspace's operations count.",
		flags:   []cli.Flag{dryRunFlag(), valueFlag("prefer", "settle conflicts for `SIDE`: mine keeps a later edit, workspace what was there before the apply"), allowFlag()},
		action: inWorkspace(func(c *call, w *workspace.Workspace) error {
			o := workspace.UndoOptions{
				Workspace: c.flags.String("workspace"), DryRun: c.flags.Bool("dry-run"),
				Prefer: workspace.Prefer(c.flags.String("prefer")),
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
			return c.conclude(err, func() {
				if c.explain(&done.Outcome, true); err != nil {
					return
				} else if done.Operation == "" {
					c.say("nothing to undo")
					return
				}
				c.nameDropped(&done.Outcome, o.DryRun)
				what := map[bool]string{true: "gate's fixes", false: done.Operation}[done.Operation == "gate"]
				if summary := done.Summary(false); summary != "" {
					what += " of " + summary
				}
				if what += " (" + ago(done.Time) + ")"; o.DryRun {
					c.say("would undo the %s", what)
					return
				} else if done.Workspace != "" {
					what += fmt.Sprintf("; the changes are pending in workspace %q", done.Workspace)
				}
				c.say("undid the %s", what)
			}, c.lazily(func() any { return done.Report() }), object{"operation": done.Operation})
		}),
	}
}
