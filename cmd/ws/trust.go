//go:build linux

package main

import (
	"context"

	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func trustCommand() command {
	return command{
		name: "trust", changes: true, summary: "accept the project's .ws.toml as it is now", flags: []cli.Flag{switchFlag("revoke", "stop trusting it")},
		details: "It may then loosen the sandbox, and its checks may use the network. Any edit to it\nneeds trusting again.",
		action: inProject(func(c *call, p *workspace.Project) error {
			trusted := !c.flags.Bool("revoke")
			path, err := p.Trust(context.Background(), trusted)
			return c.unless(err, func() {
				c.say("%s is %s", text.Path(path), map[bool]string{true: "trusted, until it changes", false: "no longer trusted"}[trusted])
			}, object{"path": path, "trusted": trusted})
		}),
	}
}
