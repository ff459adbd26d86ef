package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/ws/ws/workspace"
)

func attachCommand() command {
	return command{
		name:       "attach",
		args:       "[NUMBER]",
		maxArgs:    1,
		ownsOutput: true,
		summary:    "connect your terminal to a command that was started with --detach",
		details: "Ctrl-\\ detaches again. NUMBER chooses among several commands in one workspace.\n" +
			"The exit status is the command's if it ends meanwhile, 0 after detaching, or 125 if ws itself failed.",
		action: inKnownWorkspace(attachAction),
	}
}

func attachAction(c *call, w *workspace.Workspace) error {
	number, err := c.chooseDetached(w)
	if err != nil {
		return err
	}
	if isTerminal(os.Stdin) && isTerminal(os.Stdout) {
		c.say(`attaching to command %d; Ctrl-\ detaches`, number)
	}
	end, err := w.Attach(interruptible(), number)
	if err != nil || end.Exited {
		return cmp.Or(err, error(exitStatus(end.ExitCode)))
	}
	why := "detached"
	if end.Replaced {
		why = "another terminal has attached"
	}
	fmt.Println() // the cursor may be anywhere in a line
	c.say("%s; the command goes on; next: ws attach%s %d", why, nameFlag(w.Name()), number)
	return nil
}

// chooseDetached returns the number of the command that the argument names, or else of the only one that is running.
func (c *call) chooseDetached(w *workspace.Workspace) (int, error) {
	if len(c.args) > 0 {
		number, err := strconv.Atoi(c.args[0])
		if err != nil || number < 1 {
			return 0, c.usage("%q is not the number of a command; -w names a workspace", c.args[0])
		}
		return number, nil
	}
	all := w.Detached()
	running := slices.DeleteFunc(slices.Clone(all), func(d workspace.Detached) bool { return !d.Running })
	if len(running) == 1 {
		return running[0].Number, nil
	}
	if len(running) == 0 {
		hint := "start one with ws try --detach, or name another workspace with -w"
		if len(all) > 0 {
			hint = "ws log --output" + nameFlag(w.Name()) + " shows what the earlier ones printed"
		}
		cause := fmt.Errorf("no detached command is running in workspace %q", w.Name())
		return 0, workspace.NewError(workspace.ErrFailed, cause, hint)
	}
	lines := ""
	for _, d := range running {
		lines += fmt.Sprintf("\n  %d  %.100s", d.Number, d.Line)
	}
	cause := fmt.Errorf("several detached commands are running in workspace %q:%s", w.Name(), lines)
	return 0, workspace.NewError(workspace.ErrUsage, cause, "ws attach"+nameFlag(w.Name())+" NUMBER")
}
