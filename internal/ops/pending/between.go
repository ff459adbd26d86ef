package pending

import (
	"context"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Moment names a workspace as it was after one of its steps. Step 0 is before the first step, and Latest is the
// present.
type Moment struct {
	Workspace project.Workspace
	Step      int
}

// Latest is the Step of a Moment that means the workspace as it is now, including what a running task has changed.
const Latest = -1

// Between compares two moments. It returns the changes from the files that a task would see at from to the files that a
// task would see at to.
func Between(ctx context.Context, from, to Moment, q Query) (*review.Review, error) {
	config, err := to.Workspace.Project.Config()
	if err != nil {
		return nil, err
	}
	if q.Step != 0 {
		return nil, fault.New(fault.Usage, "a comparison has no single step").Next("name steps as NAME@STEP")
	}
	old, oldEntries, err := from.plan(ctx, q)
	if err != nil {
		return nil, err
	}
	new, newEntries, err := to.plan(ctx, q)
	if err != nil {
		return nil, err
	}
	r := review.Between(old, new)
	r.Classify(ctx)
	r.FoldIgnored(ctx, overlay.Compose(oldEntries, newEntries), namedIn(to.Workspace, q))
	r.Inspect(ctx, applyRules(config))
	now, err := Moment{to.Workspace, Latest}.read(ctx)
	if err == nil {
		err = conceal(r, now, q)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// plan merges the moment's entries with the real files, and returns the entries too. The workspace wins each conflict,
// as it does in a task's view.
func (m Moment) plan(ctx context.Context, q Query) (*plan.Plan, []overlay.Entry, error) {
	at, err := m.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries, err := at.entries(ctx)
	if err != nil {
		return nil, nil, err
	}
	if at.head.OnBranch() != nil { // its commits are shown on its own branch, and not where an apply would put them
		at.head = at.head.With(at.head.Stack)
		at.head.Branch = nil
	}
	p, err := at.compare(ctx, q, entries, diff.Theirs)
	return p, entries, err
}

func (m Moment) read(ctx context.Context) (reading, error) {
	w := m.Workspace
	h, running, err := control.Current(ctx, w)
	switch {
	case err != nil:
		return reading{}, err
	case h == nil:
		return reading{}, w.Missing()
	case m.Step == Latest:
		return reading{w, h, running}, nil
	case m.Step == 0:
		return reading{workspace: w}, nil
	}
	steps, err := w.Project.Store.Steps(ctx, h)
	if err != nil {
		return reading{}, err
	}
	if m.Step < 0 || m.Step > len(steps) {
		return reading{}, noStepError(w, m.Step, len(steps))
	}
	then := steps[m.Step-1].Head
	return reading{workspace: w, head: then.With(then.Stack)}, nil
}
