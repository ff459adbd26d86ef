package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/ws/ws/workspace"
)

// shellCannotRun is the lowest exit status that means that the shell could not run a command, or a signal ended it.
const shellCannotRun = 126

// paged sends output through the user's pager, if it is going to a terminal.
func (c *call) paged(write func(io.Writer) error) error {
	pager, set := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !set && err == nil {
		pager = "less"
	}
	if pager == "" || c.flags.Bool("no-pager") || !isTerminal(os.Stdout) {
		return write(os.Stdout)
	}
	cmd := exec.Command("/bin/sh", "-c", pager)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append([]string{"LESS=FRX", "LV=-c"}, os.Environ()...)
	in, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return write(os.Stdout)
	}
	signal.Ignore(os.Interrupt) // Ctrl-C is for the pager
	err = write(in)
	in.Close()
	failed := cmd.Wait()
	if failed != nil && cmd.ProcessState.ExitCode() >= shellCannotRun {
		return workspace.NewError(workspace.ErrFailed, fmt.Errorf("the pager %q failed: %w", pager, failed),
			"set PAGER, or use --no-pager")
	}
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
