package workspace

import (
	"syscall"

	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/stdio"
)

// TerminalSize is the size of a terminal, in characters. See Command.Terminal.
type TerminalSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Process is a command that has started. Command.Running receives one.
type Process struct{ inner session.Process }

// Ports returns the ports that the command has published. A port that asked for a free host port names it.
func (p Process) Ports() []Port {
	return convert(p.inner.Ports, func(port publish.Port) Port { return Port(port) })
}

// Signal sends a signal to the command's process group.
func (p Process) Signal(signal syscall.Signal) error { return p.inner.Signal(int(signal)) }

// Resize changes the size of the command's terminal. It fails with ErrUsage if the command has none.
func (p Process) Resize(size TerminalSize) error { return p.inner.Resize(stdio.Size(size)) }

func announcing(running func(Process)) func(session.Process) {
	if running == nil {
		return nil
	}
	return func(p session.Process) { running(Process{p}) }
}
