package cli

import (
	"context"

	"github.com/ws/ws/workspace"
)

// holdVerb comes before the command line of a ws that runs a detached command. That ws carries out the same line as the
// ws that the user started, so every flag works as in the foreground.
const holdVerb = "__hold"

// wantsHolder reports whether the command line is for another ws to carry out. A Job on a cluster needs no holder.
func (c *call) wantsHolder() bool {
	return c.holder == nil && c.flags.IsSet("detach") && c.flags.Bool("detach") && !c.flags.IsSet("kube")
}

// detach has another ws carry out the command line, and returns when its task has started.
func (c *call) detach() error {
	if err := c.exclusive("detach", "attempts"); err != nil {
		return err
	}
	if c.command.name == "agent" && len(c.args) == 0 {
		return c.usage("--detach needs the name of an agent")
	}
	launched, err := workspace.Launch(append([]string{holdVerb}, c.typed...))
	if err != nil {
		return err
	}
	if launched.Number != 0 && !c.flags.Bool("quiet") {
		c.say("command %d runs in workspace %q; next: ws attach%[3]s %[1]d | ws log --output%[3]s | ws kill%[3]s",
			launched.Number, launched.Workspace, nameFlag(launched.Workspace))
	}
	return exitStatus(launched.ExitCode)
}

// hold carries out a command line for detach, and returns the exit status.
func hold(args []string) int {
	c := &call{typed: args}
	var err error
	c.holder, err = workspace.Hold()
	if err != nil {
		c.fail(workspace.Explain(err))
		return exitOwnFailure
	}
	status := c.carryOut(commands())
	if c.holder.HasStarted() && status != 0 {
		c.say("exit status %d", status) // nobody may be attached to get it
	}
	c.holder.Close(status)
	return status
}

// runTask runs a command on the user's terminal, or on the holder's.
func (c *call) runTask(w *workspace.Workspace, cmd workspace.Command) (*workspace.Result, error) {
	if c.forEditor {
		return c.runForEditor(w, cmd)
	}
	if c.holder != nil {
		return c.holder.Run(context.Background(), w, cmd)
	}
	return w.Run(context.Background(), cmd)
}
