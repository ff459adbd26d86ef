package workspace

import (
	"cmp"
	"context"
	"os"

	"github.com/ws/ws/internal/run/detached"
)

// Launched says how the start of a detached command went.
type Launched struct {
	Workspace string
	// Number tells the command from the workspace's other detached commands. It is 0 if the command never started.
	Number int
	// ExitCode is the exit status of a holder whose command never started.
	ExitCode int
}

// Launch starts this program again with args, on a terminal of its own, so that it outlives the user's. The new process
// is the holder: it must call Hold, and then Holder.Run. Launch returns when the holder's command has started, or else
// when the holder has ended. Until then the holder has this program's standard error.
func Launch(args []string) (Launched, error) {
	launched, err := detached.Launch(args)
	return Launched(launched), err
}

// Holder keeps the terminal of a process that Launch has started. It stores the output, and serves Workspace.Attach.
type Holder struct{ inner *detached.Holder }

// Hold must be called by a process that Launch has started, before that process starts any other.
func Hold() (*Holder, error) {
	inner, err := detached.Hold()
	if err != nil {
		return nil, err
	}
	return &Holder{inner}, nil
}

// Run is Workspace.Run for the holder's one command, which is given the terminal.
func (h *Holder) Run(ctx context.Context, w *Workspace, cmd Command) (*Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stdout
	cmd.Foreground = true
	var failure error
	cmd.started = func(logged []string) {
		failure = h.inner.Begin(w.inner, logged)
		if failure != nil {
			stop()
		}
	}
	result, err := w.Run(ctx, cmd)
	return result, cmp.Or(failure, err)
}

// HasStarted reports whether the command has started. From then on, standard error is the terminal too.
func (h *Holder) HasStarted() bool { return h.inner.HasBegun() }

// Close must be the last call before the process exits with exitCode. Whoever is attached gets that status.
func (h *Holder) Close(exitCode int) { h.inner.End(exitCode) }

// Detached describes a command that a Holder runs, or has run.
type Detached struct {
	Number  int
	Line    string // the command line, safe to print
	Running bool
}

// Detached lists the workspace's detached commands that are running or have their output kept, oldest first.
func (w *Workspace) Detached() []Detached {
	return convert(detached.List(w.inner), func(c detached.Command) Detached { return Detached(c) })
}

// Detachment says why Attach has returned. It is zero if the user has detached.
type Detachment struct {
	Exited   bool // the command has ended
	ExitCode int  // the holder's exit status, if the command has ended
	Replaced bool // another terminal has attached
}

// Attach connects this program's terminal to the detached command with the given number, until the user presses Ctrl-\,
// the command ends, or ctx ends. It is for a program that exits afterwards, since a read of standard input may still be
// under way. It fails in a sandbox.
func (w *Workspace) Attach(ctx context.Context, number int) (Detachment, error) {
	end, err := detached.Attach(ctx, w.inner, number)
	return Detachment(end), err
}
