package cli

import (
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func importCommand() command {
	return command{
		name:    "import",
		args:    "IMAGE [PATH]",
		maxArgs: 2,
		changes: true,
		summary: "copy an image's directory into this empty one, to be the project",
		details: "PATH is the image's WORKDIR by default. Afterwards, run tasks with --image IMAGE --at PATH.",
		action:  importAction,
	}
}

func importAction(c *call) error {
	if len(c.args) == 0 {
		return c.usage("name an image")
	}
	reference, path := c.args[0], ""
	if len(c.args) > 1 {
		path = c.args[1]
	}
	p, err := c.projectOr(".")
	if err != nil {
		return err
	}
	done, err := p.Import(interruptible(), reference, path)
	return c.reportUnless(err, func() {
		c.say("imported %s (%s) from %s", text.Count(done.Files, "file"), text.Size(done.Bytes), text.Path(done.Path))
		found, err := workspace.Open(workspace.Options{Dir: p.Root()})
		if err == nil && found.Root() != p.Root() {
			c.say("ws takes this for a part of the project %s, until you run: git init", text.Path(found.Root()))
		}
		c.say("next: %s CMD", text.Command("ws", "try", "--image", reference, "--at", done.Path))
	}, done)
}
