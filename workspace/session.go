package workspace

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
)

// Live returns the same workspace, for acting on it while a task runs. Apply, Discard, Rewind,
// Sync and Export then don't fail with ErrRunning. They pause the task and make a
// checkpoint, and when it goes on, the task sees the result. With no task running they are as usual.
func (w *Workspace) Live() *Workspace {
	live := *w
	live.inner.WhileRunning = true
	return &live
}

// Warm returns the same workspace, for a program that runs many commands in it. Run then keeps the sandbox for the
// next command, which starts several times sooner and sees all that it would in a new one. A sandbox that is
// kept is no running task, and gives way to any other use of the workspace. release ends it.
// Only the agent and untrusted profiles, on the overlay backend, have one kept.
func (w *Workspace) Warm() (warm *Workspace, release func()) {
	copied := *w
	copied.warm = session.NewWarmSandbox(w.inner)
	return &copied, copied.warm.Close
}

// Checkpointed is what a Checkpoint did.
type Checkpointed struct {
	Workspace string `json:"workspace"`
	Step      int    `json:"step"`    // 0 if it made none
	Running   bool   `json:"running"` // if no task is, all its changes are in steps already
}

// Checkpoint seals what the running task has changed so far as a step, with a label for
// the log, and the task goes on. If nothing has changed since the last step, it makes none.
func (w *Workspace) Checkpoint(ctx context.Context, label string) (Checkpointed, error) {
	step, running, err := control.Checkpoint(ctx, w.inner, label, nil)
	return Checkpointed{Workspace: w.Name(), Step: step, Running: running}, err
}

// Inside returns the name of the workspace that this process is a task of; "" if it is none, or can't reach its ws.
func Inside() string { return session.Inside() }

// CheckpointInside is Checkpoint for a process that is a task itself. It is all that one can do to its workspace.
func CheckpointInside(label string) (Checkpointed, error) {
	if Inside() == "" {
		return Checkpointed{}, fault.New(fault.Usage, "this process is in no workspace").
			Next("use Workspace.Checkpoint")
	}
	step, err := session.CheckpointInside(label)
	return Checkpointed{Workspace: Inside(), Step: step, Running: true}, err
}

// Session is a command that goes on running while the caller works with its workspace.
// It embeds that as Live returns it, so Checkpoint, Apply, Rewind, Review and the rest work meanwhile.
type Session struct {
	*Workspace
	sandbox Sandbox
	stop    context.CancelFunc
	ended   chan struct{}
	result  *Result
	err     error
}

// Start is Run that returns once the command is about to start. Cancelling ctx stops it.
func (w *Workspace) Start(ctx context.Context, cmd Command) (*Session, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &Session{Workspace: w.Live(), sandbox: cmd.Sandbox, stop: stop, ended: make(chan struct{})}
	ready := make(chan struct{})
	callersReady := cmd.Ready
	cmd.Ready = func() {
		if callersReady != nil {
			callersReady()
		}
		close(ready)
	}
	go func() {
		defer close(s.ended)
		defer stop()
		s.result, s.err = w.Run(ctx, cmd)
	}()
	select {
	case <-ready:
		return s, nil
	case <-s.ended:
	}
	if s.result == nil {
		return nil, s.err
	}
	return s, nil
}

// Exec runs another command in the session's sandbox, whose settings replace cmd.Sandbox. Its end makes a step.
func (s *Session) Exec(ctx context.Context, cmd Command) (*Result, error) {
	cmd.Sandbox = s.sandbox
	return s.Run(ctx, cmd)
}

// Done is closed when the command has ended and its changes are sealed.
func (s *Session) Done() <-chan struct{} { return s.ended }

// Wait waits for that, and returns what Run would have.
func (s *Session) Wait() (*Result, error) {
	<-s.ended
	return s.result, s.err
}

// Stop ends the command, keeping its changes, and is then Wait.
func (s *Session) Stop() (*Result, error) {
	s.stop()
	return s.Wait()
}
