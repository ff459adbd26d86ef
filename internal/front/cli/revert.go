package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func revertCommand() command {
	return command{
		name:    "revert",
		changes: true,
		args:    "STEP",
		summary: "take back one step, and keep the later ones",
		maxArgs: 1,
		details: "The result is a new step, which ws undo takes back. If later work collides with the step,\n" +
			"nothing changes. Commits are never rewritten: for a step that made some, use git revert.",
		flags:  []cli.Flag{liveFlag()},
		action: inKnownWorkspace(revertAction),
	}
}

func revertAction(c *call, w *workspace.Workspace) error {
	step, err := strconv.Atoi(strings.Join(c.args, ""))
	if err != nil {
		return c.usage("give the number of a step, from ws log")
	}
	done, err := w.Revert(context.Background(), step)
	return c.reportEvenIfFailed(err, func() {
		for _, conflict := range done.Conflicts {
			c.say("conflict: %s: %s", text.Path(conflict.Path), conflict.Reason)
		}
		if err == nil {
			c.sayReverted(w, done)
		}
	}, done)
}

func (c *call) sayReverted(w *workspace.Workspace, done workspace.Reverted) {
	if len(done.Stale) > 0 {
		c.say("built again since, and left for your next build: %s", text.Line(text.Some(done.Stale, 3)))
	}
	if done.Step == 0 {
		c.say("workspace %q has no change of step %d to take back", w.Name(), done.Reverted)
		return
	}
	c.say("step %d in workspace %q takes back step %d, in %s",
		done.Step, w.Name(), done.Reverted, text.Count(len(done.Paths), "file"))
	if done.Uncommitted {
		c.say("the later commits stay as they are, and the revert is not committed")
	}
	steps, _ := w.Log(context.Background()) // the revert is made, and the rest is only a hint
	if others := sameTurn(steps, done.Reverted); len(others) > 0 {
		c.say("other steps have the same label, and may hold more of that turn: %s", text.Some(others, 10))
	}
}

// sameTurn returns the numbers of the steps that have a step's label, with no other label in between. A turn has
// several steps if ws has made a checkpoint within it.
func sameTurn(steps []workspace.Step, number int) (others []string) {
	steps = slices.DeleteFunc(steps, func(s workspace.Step) bool { return s.Label == "" })
	at := slices.IndexFunc(steps, func(s workspace.Step) bool { return s.Step == number })
	if at < 0 {
		return nil
	}
	label := steps[at].Label
	for at > 0 && steps[at-1].Label == label {
		at--
	}
	for ; at < len(steps) && steps[at].Label == label; at++ {
		if steps[at].Step != number && steps[at].Changed > 0 {
			others = append(others, strconv.Itoa(steps[at].Step))
		}
	}
	return others
}
