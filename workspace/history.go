package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/state/store"
)

// Step is a point in a workspace's history that Rewind can return to: the end of a command, or a checkpoint.
type Step struct {
	Step     int           `json:"step"` // the step's number, from 1
	Argv     []string      `json:"argv"`
	Label    string        `json:"label,omitempty"` // the label of a checkpoint
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"` // as in Result
	Profile  string        `json:"profile,omitempty"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration_ns"`
	Changed  int           `json:"changed"` // how many files the step changed
	Usage    Usage         `json:"usage"`
	Runtime  string        `json:"runtime,omitempty"` // "" for the native runtime
	Image    string        `json:"image,omitempty"`   // the digest of the image, if any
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

// Rewind takes the workspace back to just after a step. Step 0 is before the first. Project.Undo brings the later steps
// back.
func (w *Workspace) Rewind(ctx context.Context, step int) error {
	defer mount.Await(w.inner)
	return pending.Rewind(ctx, w.inner, step)
}

// Fork returns a copy of the workspace under a new name. If a task is running, Fork makes a checkpoint first. The two
// workspaces share their steps on disk: only the tool caches, and what tasks have written over an image, are really
// copied.
func (w *Workspace) Fork(ctx context.Context, name string) (*Workspace, error) {
	defer mount.AwaitAll(w.inner.Project)
	if name == "" {
		return nil, fault.New(fault.Usage, "the new workspace needs a name").Next("give one, as in: ws fork attempt-2")
	}
	fork, err := w.project.Workspace(name)
	if err != nil {
		return nil, err
	}
	return fork, pending.Fork(ctx, w.inner, fork.inner)
}
