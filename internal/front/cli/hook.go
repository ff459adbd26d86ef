package cli

import (
	"context"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func hookCommand() command {
	return command{
		name:    "hook",
		changes: true,
		args:    "install|uninstall",
		summary: "make git run ws gate before each commit",
		maxArgs: 1,
		details: "It respects core.hooksPath, and a hook that is there already keeps running.",
		action:  inProject(hookAction),
	}
}

func hookAction(c *call, p *workspace.Project) error {
	verb := strings.Join(c.args, "")
	var change func(context.Context) (string, error)
	switch verb {
	case "install":
		change = p.InstallHook
	case "uninstall":
		change = p.UninstallHook
	default:
		return c.usage("say install or uninstall")
	}
	path, err := change(context.Background())
	return c.reportUnless(err, func() {
		if path == "" {
			c.say("the gate was not installed")
		} else {
			c.say("%sed the gate in %s", verb, text.Path(path))
		}
	}, object{"path": path, "installed": verb == "install"})
}
