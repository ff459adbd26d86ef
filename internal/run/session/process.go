package session

import (
	"slices"
	"syscall"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox/stdio"
)

// Process is the caller's handle on a command that has started.
type Process struct {
	Ports  []publish.Port
	Signal func(number int) error
	Resize func(stdio.Size) error
}

func openStreams(cmd Command) (*stdio.Streams, error) {
	switch {
	case cmd.Terminal == nil:
		return stdio.Open(cmd.Stdin, cmd.Stdout, cmd.Stderr)
	case cmd.Foreground:
		return nil, fault.New(fault.Usage, "a command can't have both your terminal and a new one")
	}
	return stdio.OpenTerminal(cmd.Stdin, cmd.Stdout, *cmd.Terminal)
}

// announce tells the caller that the command has started.
func (t *task) announce(signal func(number int) error) {
	if t.command.Started != nil {
		t.command.Started(t.record.Args())
	}
	if t.command.Running == nil {
		return
	}
	resize := func(size stdio.Size) error {
		if t.command.Terminal == nil {
			return fault.New(fault.Usage, "the command has no terminal to resize").Next("start it with a terminal")
		}
		err := t.streams.Resize(size)
		if err == nil && t.policy.Runtime == policy.GVisor {
			return signal(int(syscall.SIGWINCH)) // the host's kernel can't signal gVisor's processes
		}
		return err
	}
	t.command.Running(Process{Ports: slices.Clone(t.policy.Publish), Signal: signal, Resize: resize})
}
