package workspace

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
)

// Live returns a handle on the same workspace that can act while a task runs. Its Apply, Discard, Rewind, Sync and
// Export don't fail with ErrRunning. Instead they pause the task, make a checkpoint and do their work, and the task
// sees the result when it resumes. With no task running, they behave as usual.
func (w *Workspace) Live() *Workspace {
	live := *w
	live.inner.WhileRunning = true
	return &live
}

// Warm returns a handle on the same workspace for a program that runs many commands. Its Run keeps the sandbox up after
// a command ends, so that the next command starts several times sooner, and still sees all that it would in a new
// sandbox. Call release to end the warm sandbox.
//
// An idle warm sandbox does not count as a running task, and never stands in the way of another use of the workspace.
// Only the agent and untrusted profiles keep a sandbox warm, and the copy backend never does.
func (w *Workspace) Warm() (warm *Workspace, release func()) {
	return w.warmWith(new(session.ProjectWatch))
}

func (w *Workspace) warmWith(watch *session.ProjectWatch) (warm *Workspace, release func()) {
	copied := *w
	copied.warm = session.NewWarmSandbox(w.inner, watch)
	return &copied, copied.warm.Close
}

// Checkpointed is what a Checkpoint did.
type Checkpointed struct {
	Workspace string `json:"workspace"`
	Step      int    `json:"step"`    // the new step; 0 if none was made
	Running   bool   `json:"running"` // a task is running; if not, all changes were in steps already
}

// Checkpoint seals what the running task has changed so far as a step, and lets the task go on. The log shows label for
// the step. If nothing has changed since the last step, no step is made.
func (w *Workspace) Checkpoint(ctx context.Context, label string) (Checkpointed, error) {
	defer mount.Await(w.inner)
	step, running, err := control.Checkpoint(ctx, w.inner, label, nil)
	return Checkpointed{Workspace: w.Name(), Step: step, Running: running}, err
}

// Inside returns the name of the workspace whose sandbox this process runs in. It returns "" outside a sandbox, or if
// the process can't reach the ws that started the sandbox.
func Inside() string { return session.Inside() }

// CheckpointInside is Workspace.Checkpoint for a process inside a sandbox. Making a checkpoint is the only operation
// that a task can ask for on its own workspace.
func CheckpointInside(label string) (Checkpointed, error) {
	if Inside() == "" {
		return Checkpointed{}, fault.New(fault.Usage, "this process is in no workspace").
			Next("use Workspace.Checkpoint")
	}
	step, err := session.CheckpointInside(label)
	return Checkpointed{Workspace: Inside(), Step: step, Running: true}, err
}

// Session is a command that keeps running while the caller works with its workspace. The embedded Workspace is as Live
// returns it, so Checkpoint, Apply, Rewind, Review and the rest work while the command runs.
type Session struct {
	*Workspace
	sandbox Sandbox
	stop    context.CancelFunc
	ended   chan struct{}
	result  *Result
	err     error
}

// Start is like Run, but returns as soon as the sandbox is up and the command is about to start. Cancelling ctx stops
// the command.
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

// Exec runs another command in the session's sandbox, waits for it, and makes a step. It ignores cmd.Sandbox, and uses
// the settings that the session was started with.
func (s *Session) Exec(ctx context.Context, cmd Command) (*Result, error) {
	cmd.Sandbox = s.sandbox
	return s.Run(ctx, cmd)
}

// Done returns a channel that is closed when the session's command has ended and its changes are sealed.
func (s *Session) Done() <-chan struct{} { return s.ended }

// Wait waits until Done is closed, and returns what Run would have returned.
func (s *Session) Wait() (*Result, error) {
	<-s.ended
	return s.result, s.err
}

// Stop ends the session's command, keeps its changes, and returns what Wait returns.
func (s *Session) Stop() (*Result, error) {
	s.stop()
	return s.Wait()
}
