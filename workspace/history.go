package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/state/store"
)

// Step is a state that the workspace can go back to: the end of a command, or a checkpoint.
type Step struct {
	Step     int           `json:"step"`
	Argv     []string      `json:"argv"`
	Label    string        `json:"label,omitempty"` // of a checkpoint
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"`
	Profile  string        `json:"profile,omitempty"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration_ns"`
	Changed  int           `json:"changed"` // files
	Usage    Usage         `json:"usage"`
	Runtime  string        `json:"runtime,omitempty"` // unless it was the native one
	Image    string        `json:"image,omitempty"`   // its digest
}

// Log returns the workspace's steps, first to last.
func (w *Workspace) Log(ctx context.Context) ([]Step, error) {
	steps, err := pending.Log(ctx, w.inner)
	return convert(steps, func(s store.Step) Step {
		c := s.Command
		return Step{
			s.Head.Step, c.Args(), string(c.Label), c.ExitCode, c.Stopped,
			c.Profile, c.Started, c.Duration, s.Changed, Usage(c.Usage), c.Runtime, c.Image,
		}
	}), err
}

// Rewind takes the workspace back to just after a step; 0 is before the first.
// Undo brings the later steps back.
func (w *Workspace) Rewind(ctx context.Context, step int) error {
	return pending.Rewind(ctx, w.inner, step)
}

// Fork copies the workspace, to a new name. If a task is running it makes a checkpoint first.
// Only its tool caches, and what it has written over images, are really copied.
func (w *Workspace) Fork(ctx context.Context, name string) (*Workspace, error) {
	if name == "" {
		return nil, fault.New(fault.Usage, "the new workspace needs a name").Next("give one, as in: ws fork attempt-2")
	}
	fork, err := w.project.Workspace(name)
	if err != nil {
		return nil, err
	}
	return fork, pending.Fork(ctx, w.inner, fork.inner)
}
