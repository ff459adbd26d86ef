//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// ReviewOptions narrow a review.
type ReviewOptions struct {
	Paths []string // files, directories or patterns; default everything
	Step  int      // only what this step did, as it did it
	// Attribute fills in each change's Steps.
	Attribute bool
	// Conceal leaves out the content of whatever this sandbox would hide from a task.
	Conceal *Sandbox
}

// Status is a workspace's pending changes.
type Status struct {
	*review.Review
	Workspace string
	Step      int // the latest; 0 if the workspace does not exist
	Running   bool
}

func (p *Project) reviewOptions() review.Options {
	return review.Options{Root: p.root, Home: p.home, Env: p.options.Env, Progress: p.progress("comparing")}
}

func (w *Workspace) reviewOptions(stack overlay.Stack) review.Options {
	options := w.project.reviewOptions()
	options.Layers = func(dir string) []string { return w.project.store.Lowers(stack, dir) }
	return options
}

func applyRules(c policy.Config) review.Rules {
	return review.Rules{Protected: c.Protected, Blocking: append([]string{"git-exec", "protected", "setuid"}, c.Blocks()...)}
}

// Review returns what Apply would do to the project as it is now. It works
// during a run too. A workspace that does not exist has no changes.
func (w *Workspace) Review(ctx context.Context, o ReviewOptions) (*Status, error) {
	config, err := w.project.config()
	if err != nil {
		return nil, err
	}
	h, running, err := w.current(ctx)
	if err != nil {
		return nil, err
	}
	return w.review(ctx, o, config, h, running)
}

func (w *Workspace) review(ctx context.Context, o ReviewOptions, config policy.Config, h *head, running bool) (_ *Status, err error) {
	status := &Status{Workspace: w.name, Step: h.with(nil).Step, Running: running}
	var steps []checkpoint
	if o.Step != 0 || o.Attribute && status.Step > 1 {
		if steps, err = w.checkpoints(ctx); err != nil {
			return nil, err
		}
	}
	var entries []overlay.Entry
	stack := h.stack()
	if o.Step == 0 {
		entries, err = w.look(h)
	} else if o.Step < 0 || o.Step > len(steps) {
		return nil, w.noStepError(o.Step, len(steps))
	} else if at := steps[o.Step-1]; at.Layer.ID != "" {
		entries, err = w.project.store.Entries(at.Layer)
		stack = at.head.Stack
	}
	if err != nil {
		return nil, err
	}
	if len(o.Paths) > 0 {
		entries, _ = w.project.newSelection(o.Paths).split(entries)
	}
	options := w.reviewOptions(stack)
	options.Running = running
	if o.Step != 0 {
		status.Review = review.Recorded(entries, options)
	} else if status.Review, err = review.PlanContext(ctx, entries, options); err != nil {
		return nil, err
	}
	status.Classify(ctx)
	status.Inspect(ctx, applyRules(config))
	if o.Attribute && o.Step == 0 {
		w.attribute(status, steps)
	}
	if o.Conceal != nil {
		hidden, err := w.concealed(*o.Conceal)
		if err != nil {
			return nil, err
		}
		status.Redact(hidden)
	}
	return status, nil
}

// concealed returns a test for the paths that a sandbox hides.
func (w *Workspace) concealed(s Sandbox) (func(path string) bool, error) {
	t, err := w.newTask(Command{Argv: []string{"true"}, Sandbox: s})
	if err != nil {
		return nil, err
	}
	hidden := policy.Except(t.hiddenPaths(), t.policy.Show)
	return func(path string) bool {
		return fsx.WithinAny(path, hidden) || t.policy.Profile == policy.Untrusted && !fsx.WithinAny(path, w.project.projectRoots())
	}, nil
}

func (w *Workspace) attribute(status *Status, steps []checkpoint) {
	for _, at := range steps {
		if at.Layer.ID == "" {
			continue
		}
		entries, _ := w.project.store.Entries(at.Layer) // the review is true without this
		for i := range entries {
			e := &entries[i]
			if n, ok := slices.BinarySearchFunc(status.Changes, e.Path, func(c *review.Change, path string) int { return fsx.Compare(c.Path, path) }); ok && !e.Unchanged() {
				status.Changes[n].Steps = append(status.Changes[n].Steps, at.head.Step)
			}
		}
	}
}

// Show writes the workspace's version of a file: the task's if it changed it, or else the real one.
func (w *Workspace) Show(ctx context.Context, path string, to io.Writer) error {
	h, _, err := w.current(ctx)
	if err != nil {
		return err
	}
	entries, err := w.look(h)
	if err != nil {
		return err
	}
	at := w.project.locate(path)
	var v overlay.Version
	if e := overlay.Find(entries, at); e != nil && !e.Unchanged() {
		v = e.After
	} else if v, _, err = overlay.Real(at, v); err != nil {
		return err
	}
	if !v.Mode.IsRegular() && !v.Mode.IsLink() {
		return fault.New(fault.Failed, "%s is not a file in workspace %q", text.Path(path), w.name).Next("ws status%s lists the changes", w.flag())
	}
	if _, err = v.WriteTo(to); errors.Is(err, overlay.ErrDamaged) {
		return fmt.Errorf("%s: %w", text.Path(path), err)
	}
	return err
}
