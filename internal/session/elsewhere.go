//go:build linux

package session

import (
	"context"

	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/view"
)

// Check fails if a command could not start in any workspace of the project. It fetches the command's image.
func Check(ctx context.Context, w project.Workspace, cmd Command) error {
	t, err := newTask(w, cmd)
	if err == nil {
		err = t.chooseWays()
	}
	if err != nil {
		return err
	}
	closeImage, err := t.openImage(ctx)
	if err == nil {
		closeImage()
	}
	return err
}

// Plan is a command that is to run on another machine.
type Plan struct {
	Config policy.Config
	Policy policy.Policy
	Record store.Command
	Hidden []string // the real paths that it must not see
	task   *task
	view   view.View
}

// NewPlan works out a command's policy, and changes nothing.
func NewPlan(w project.Workspace, cmd Command) (*Plan, error) {
	t, err := newTask(w, cmd)
	if err != nil {
		return nil, err
	}
	// Whatever the profile, the keys and .env files that git doesn't track stay on this machine.
	leaving := t.policy
	leaving.Profile = policy.Stricter(leaving.Profile, policy.Agent)
	v := view.Of(w.Project, leaving, nil)
	return &Plan{Config: t.config, Policy: t.policy, Record: t.record, Hidden: v.Hidden(nil, nil), task: t, view: v}, nil
}

// CaughtUp calls do with the head that a run would start from, while no layer is collected.
func (p *Plan) CaughtUp(ctx context.Context, do func(*store.Head) error) error {
	t := p.task
	return AtRest(ctx, t.workspace, func(last *store.Head) error {
		t.head = last.With(last.Layers())
		t.noteConfinement()
		if err := t.catchUp(ctx, last, p.view, false); err != nil {
			return err
		}
		return do(t.head)
	})
}
