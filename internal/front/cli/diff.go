package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/front/tui"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func diffCommand() command {
	return command{
		name:    "diff",
		args:    "A [B] [-- PATH…]",
		summary: "show what differs from workspace A to B, or to the present one",
		details: "NAME@STEP is a workspace just after a step, and NAME@0 the project itself.",
		maxArgs: anyNumber,
		flags:   append([]cli.Flag{switchFlag("interactive", "read it in the terminal UI", "i")}, showingFlags()...),
		action:  inWorkspace(diffAction),
	}
}

func diffAction(c *call, present *workspace.Workspace) error {
	count := min(len(c.args)-c.afterDashes, 2)
	if count == 0 {
		return workspace.NewError(workspace.ErrUsage, errors.New("ws diff needs a workspace to compare with"),
			"ws list names them; ws review shows the pending changes")
	}
	names := append(c.args[:count:count], present.Name())
	c.args = c.args[count:]
	from, fromErr := c.moment(present, names[0])
	to, toErr := c.moment(present, names[1])
	style, styleErr := c.style()
	if err := cmp.Or(fromErr, toErr, styleErr, c.checkShowingFlags()); err != nil {
		return err
	}
	o := workspace.ReviewOptions{Paths: c.paths(), NoIgnored: c.flags.Bool("no-ignored"), Conceal: c.conceal}
	r, err := present.Project().Diff(context.Background(), from, to, o)
	if err == nil {
		c.omitHidden(r)
	}
	c.progress.clear()
	switch {
	case err != nil:
		return err
	case c.json:
		return c.reportChanges(r, style, r.Report())
	case r.IsEmpty():
		c.say("%s and %s are the same", names[0], names[1])
		return nil
	case c.flags.Bool("interactive"):
		return tui.Read(r, style)
	}
	return c.showChanges(r, style)
}

// moment parses NAME or NAME@STEP. An empty NAME stands for the present workspace.
func (c *call) moment(present *workspace.Workspace, typed string) (none workspace.Moment, _ error) {
	name, number, hasStep := strings.Cut(typed, "@")
	w, err := present.Project().Workspace(cmp.Or(name, present.Name()))
	if err != nil {
		return none, err
	}
	if c.conceal != nil && w.Name() != present.Name() {
		return none, c.usage("in a sandbox, only the steps of its own workspace can be compared, as in: ws diff @1")
	}
	if !hasStep {
		return w.Now(), nil
	}
	step, err := strconv.Atoi(number)
	if err != nil || step < 0 {
		return none, c.usage("in %q, the number of a step must follow the @", typed)
	}
	return w.At(step), nil
}
