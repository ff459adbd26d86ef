package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func statusCommand() command {
	return command{
		name:    "status",
		args:    "[PATH…]",
		summary: "list the pending changes, conflicts and findings",
		maxArgs: anyNumber,
		flags:   []cli.Flag{excludeFlag(), noIgnoredFlag(), colorFlag()},
		action:  inKnownWorkspace(statusAction),
	}
}

func statusAction(c *call, w *workspace.Workspace) error {
	ctx := context.Background()
	style, err := c.style()
	if err != nil {
		return err
	}
	status, err := c.reviewOf(w, workspace.ReviewOptions{Paths: c.paths(), NoIgnored: c.flags.Bool("no-ignored")})
	if err != nil {
		return err
	}
	others, err := w.Others(ctx)
	if err != nil {
		return err
	}
	if c.conceal != nil {
		others = []string{}
	}
	if c.json {
		return c.report(nil, status.Report(), object{"others": others})
	}
	state := ""
	if status.Running {
		state = ", a task is running"
	} else if status.Step > 0 {
		state = fmt.Sprint(", step ", status.Step)
	}
	c.progress.clear()
	none := "no changes"
	if len(c.args) > 0 {
		none += " to " + text.Command(c.args...)
	}
	fmt.Printf("workspace %q%s: %s\n", w.Name(), state, cmp.Or(status.Summary(false), none))
	if status.Branch != nil {
		fmt.Println(describeBranch(*status.Branch, len(status.In(review.Project)) > 0, nameFlag(w.Name())))
	} else if status.Base != nil {
		fmt.Println(describeBase(*status.Base))
	}
	if status.Still != "" && status.Branch == nil && c.conceal == nil {
		since, err := w.Since(ctx)
		if err != nil {
			return err
		}
		fmt.Println(describeStill(status.Still, since, nameFlag(w.Name())))
	}
	if status.Origin != nil {
		fmt.Println(describeOrigin(*status.Origin))
	}
	err = status.WriteStatus(ctx, os.Stdout, style)
	if len(others) > 0 {
		c.say("other workspaces hold work: %s; see: ws list", text.Some(others, 5))
	}
	return err
}

func describeStill(why string, since workspace.Since, flag string) string {
	line := "stands still, since a task has " + why
	var done []string
	if since.Commits > 0 {
		done = append(done, "made "+text.Count(since.Commits, "commit"))
	}
	if len(since.Files) > 0 {
		for i, name := range since.Files {
			since.Files[i] = text.Path(name)
		}
		done = append(done, "changed "+text.Some(since.Files, 5))
	}
	if len(done) > 0 {
		line += "; you have since " + strings.Join(done, " and ")
	}
	return line + "; ws sync" + flag + " catches it up"
}

func describeBase(base workspace.Base) string {
	const shortName = 7
	line := "began on " + text.Path(cmp.Or(base.Branch, "no branch"))
	if base.Commit != "" {
		line += " at " + base.Commit[:shortName]
	}
	if base.Moved {
		line += "; the project has moved on since"
	}
	return line
}

func describeBranch(b workspace.Branch, hasFiles bool, flag string) string {
	if b.Name == "" {
		return "on no branch, as during a rebase; in ws shell" + flag + ", git status says more"
	}
	line := "on the branch " + text.Path(b.Name) + ", " + text.Count(b.Ahead, "commit") + " ahead"
	if b.Upstream != "" {
		line += " of " + text.Path(b.Upstream)
	}
	switch {
	case b.Merged && hasFiles:
		line += "; its commits are merged, and ws sync" + flag + " leaves only its uncommitted work"
	case b.Merged:
		line += "; its commits are merged, and ws discard" + flag + " closes it"
	case b.Behind > 0:
		line += fmt.Sprintf(" and %d behind; ws sync%s rebases it", b.Behind, flag)
	}
	return line
}
