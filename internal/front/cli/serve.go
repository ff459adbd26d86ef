package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/ws/ws/internal/front/serve"
	"github.com/ws/ws/workspace"
)

func serveCommand() command {
	return command{
		name:    "serve",
		summary: "serve JSON-RPC on standard input and output, for programs and the SDKs",
		details: "Each call names its workspace and its sandbox's settings. The profile is agent by default.",
		action:  serveAction,
	}
}

func serveAction(c *call) error {
	if c.json || c.flags.IsSet("workspace") {
		return c.usage("a server has one protocol and each call names its workspace, so --json and -w don't apply")
	}
	// By default, writing to a client that has died would end this process before its tasks' changes are sealed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	version, _ := buildVersion()
	o := workspace.Options{Dir: c.dir(), Project: c.flags.String("project")}
	return serve.Serve(interruptible(), o, version, os.Stdin, os.Stdout)
}
