package cli

import (
	"os"

	"github.com/ws/ws/internal/front/mcp"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func mcpCommand() command {
	return command{
		name:    "mcp",
		summary: "serve the Model Context Protocol on standard input and output",
		details: "The profile is agent unless a flag says otherwise; the client can't change it.",
		flags: append([]cli.Flag{
			switchFlag("allow-apply", "give the client an apply tool"),
			switchFlag("fields", "send structuredContent to Claude Code and Codex too, in place of plain text"),
		}, sandboxFlags()...),
		action: inWorkspace(mcpAction),
	}
}

func mcpAction(c *call, w *workspace.Workspace) error {
	box, err := c.sandbox()
	if err != nil {
		return err
	}
	if box.Profile == "auto" || c.json {
		return c.usage("a server has one profile and one protocol, so --profile auto and --json don't apply")
	}
	box.AtLeast = "agent"
	version, _ := buildVersion()
	o := mcp.Options{Sandbox: box, AllowApply: c.flags.Bool("allow-apply"), Version: version}
	o.AlwaysFields = c.flags.Bool("fields")
	return mcp.Serve(interruptible(), w, o, os.Stdin, os.Stdout)
}
