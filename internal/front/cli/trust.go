package cli

import (
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func trustCommand() command {
	return command{
		name:    "trust",
		changes: true,
		summary: "accept the project's .ws.toml as it is now",
		flags:   []cli.Flag{switchFlag("revoke", "stop trusting it")},
		details: "It may then loosen the sandbox, and its checks may use the network. Any edit to it\n" +
			"needs trusting again.",
		action: inProject(trustAction),
	}
}

func trustAction(c *call, p *workspace.Project) error {
	trusted := !c.flags.Bool("revoke")
	path, err := p.Trust(context.Background(), trusted)
	return c.reportUnless(err, func() {
		if trusted {
			c.say("%s is trusted, until it changes", text.Path(path))
		} else {
			c.say("%s is no longer trusted", text.Path(path))
		}
	}, object{"path": path, "trusted": trusted})
}
