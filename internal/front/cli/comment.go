package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func commentCommand() command {
	return command{
		name:    "comment",
		args:    "[PATH[:LINE] TEXT]",
		summary: "leave a review comment for the agent's next turn, or list the comments",
		maxArgs: anyNumber,
		details: "LINE is as on the new side of ws review. The comment stays with that line as the file changes.",
		flags:   []cli.Flag{valueFlag("delete", "remove the comment with this `ID`")},
		action:  inKnownWorkspace(commentAction),
	}
}

func commentAction(c *call, w *workspace.Workspace) error {
	switch {
	case c.flags.IsSet("delete"):
		return c.deleteComment(w)
	case len(c.args) == 0:
		return c.listComments(w)
	}
	c.tolerateOutputErrors()
	path, line := cutLine(c.args[0])
	err := w.Comment(context.Background(), path, line, strings.Join(c.args[1:], " "))
	human := func() { c.say("the agent in workspace %q gets the comment with your next prompt", w.Name()) }
	return c.reportUnless(err, human, object{"workspace": w.Name(), "path": path, "line": line})
}

// cutLine splits PATH[:LINE]. The line is 0 if there is none.
func cutLine(place string) (path string, line int) {
	at := strings.LastIndexByte(place, ':')
	line, err := strconv.Atoi(place[at+1:])
	if at <= 0 || err != nil {
		return place, 0
	}
	return place[:at], line
}

func (c *call) deleteComment(w *workspace.Workspace) error {
	id, err := strconv.ParseInt(c.flags.String("delete"), 10, 64)
	if err != nil || len(c.args) > 0 {
		return c.usage("--delete takes only the ID of a comment, from ws comment")
	}
	c.tolerateOutputErrors()
	err = w.DeleteComment(context.Background(), id)
	return c.reportUnless(err, func() { c.say("deleted comment %d", id) }, object{"workspace": w.Name(), "id": id})
}

func (c *call) listComments(w *workspace.Workspace) error {
	comments, err := w.Comments(context.Background())
	return c.reportUnless(err, func() {
		if len(comments) == 0 {
			c.say("workspace %q has no comments", w.Name())
		}
		for _, comment := range comments {
			printComment(comment)
		}
	}, object{"workspace": w.Name(), "comments": comments})
}

func printComment(comment workspace.Comment) {
	place := text.Path(comment.Path)
	if comment.Line > 0 {
		place += ":" + strconv.Itoa(comment.Line)
	}
	state := "not told yet"
	if comment.Told {
		state = "told"
	}
	if comment.Outdated {
		state += ", outdated"
	}
	fmt.Printf("%s (comment %d, %s)\n", place, comment.ID, state)
	if comment.Quote != "" {
		fmt.Printf("  > %s\n", text.Line(comment.Quote))
	}
	fmt.Printf("  %s\n", strings.ReplaceAll(text.Lines(comment.Text), "\n", "\n  "))
}
