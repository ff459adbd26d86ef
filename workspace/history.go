//go:build linux

package workspace

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
)

// Step is one run of a workspace, and a checkpoint.
type Step struct {
	Step     int           `json:"step"`
	Argv     []string      `json:"argv"`
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"`
	Profile  string        `json:"profile,omitempty"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration_ns"`
	Changed  int           `json:"changed"` // files
	Usage    Usage         `json:"usage"`
}

// checkpoint is a step's record.
type checkpoint struct {
	step
	head    *head
	changed int
}

// checkpoints holds step records by number.
type checkpoints map[int64]checkpoint

func (l *ledger) checkpoints(since int64) (checkpoints, error) {
	all := checkpoints{}
	return all, l.scan(since, func(r journal.Record, e event) { all[r.Seq] = checkpoint{*e.Step, e.Head, e.Changed} }, typeStep)
}

// leadingTo returns h's steps, first to last.
func (all checkpoints) leadingTo(h *head) (steps []checkpoint) {
	for at, ok := all[h.Tip]; ok; at, ok = all[at.Parent] {
		steps = append(steps, at)
	}
	slices.Reverse(steps)
	return steps
}

func (l *ledger) steps(h *head) ([]checkpoint, error) {
	if h == nil {
		return nil, nil
	}
	all, err := l.checkpoints(h.Since)
	steps := all.leadingTo(h)
	if err == nil && len(steps) != h.Step {
		err = fmt.Errorf("the journal has only %d of the workspace's %d steps", len(steps), h.Step)
	}
	return steps, err
}

func (w *Workspace) checkpoints(ctx context.Context) (steps []checkpoint, err error) {
	err = w.project.ifKnown(ctx, func(l *ledger) (err error) {
		steps, err = l.steps(l.Heads[w.name])
		return err
	})
	return steps, err
}

// Log returns the workspace's steps, first to last.
func (w *Workspace) Log(ctx context.Context) ([]Step, error) {
	if _, _, err := w.current(ctx); err != nil {
		return nil, err
	}
	found, err := w.checkpoints(ctx)
	steps := make([]Step, len(found))
	for i, at := range found {
		steps[i] = Step{at.head.Step, text.Convert[string](at.Argv), at.ExitCode, at.Stopped, at.Profile, at.Started, at.Duration, at.changed, at.Usage}
	}
	return steps, err
}

func (w *Workspace) missingError() error {
	return fault.New(fault.Usage, "there is no workspace %q", w.name).Next("ws list shows the workspaces")
}

func (w *Workspace) noStepError(step, steps int) error {
	return fault.New(fault.Usage, "workspace %q has %s, so no step %d", w.name, text.Count(steps, "step"), step).Next("ws log%s lists them", w.flag())
}

// Rewind takes the workspace back to just after a step; 0 is before the first.
// Undo brings the later steps back.
func (w *Workspace) Rewind(ctx context.Context, step int) error {
	if !w.project.known() {
		return w.missingError()
	}
	return w.atRest(ctx, func(l *ledger, h *head) error {
		if h == nil {
			return w.missingError()
		}
		steps, err := l.steps(h)
		if err != nil {
			return err
		} else if step < 0 || step > len(steps) {
			return w.noStepError(step, len(steps))
		}
		target := &head{Since: h.Since}
		if step > 0 {
			target = steps[step-1].head
		}
		if target.Tip == h.Tip && slices.Equal(target.Stack, h.Stack) {
			return nil
		}
		return l.record(typeRewind, event{Workspace: w.name, Head: target.with(target.Stack), Undo: &undoData{Was: h}})
	})
}

// Fork copies the workspace, as of its latest step, to a new name. No file is copied.
func (w *Workspace) Fork(ctx context.Context, name string) (*Workspace, error) {
	if name == "" {
		return nil, fault.New(fault.Usage, "the new workspace needs a name").Next("give one, as in: ws fork attempt-2")
	}
	fork, err := w.project.Workspace(name)
	if err != nil {
		return nil, err
	}
	if _, _, err := w.current(ctx); err != nil {
		return nil, err
	}
	return fork, w.project.update(ctx, func(l *ledger) error {
		if l.Heads[name] != nil {
			return fault.New(fault.Usage, "there is already a workspace %q", name).Next("choose another name, or: ws discard -w %s", name)
		}
		h := l.Heads[w.name]
		if h == nil {
			h = &head{Since: l.next()} // a copy of no changes
		}
		return l.record(typeFork, event{Workspace: name, Head: h.with(h.Stack), Detail: "from " + w.name})
	})
}
