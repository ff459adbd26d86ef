package session

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Check returns an error if cmd could not start in any workspace of the project. It fetches the command's image.
func Check(ctx context.Context, w project.Workspace, cmd Command) error {
	t, err := newTask(w, cmd)
	if err == nil {
		err = t.chooseIsolations()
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

// Plan is a command that is to run on another machine, with its configuration and policy worked out.
type Plan struct {
	Config policy.Config
	Policy policy.Policy
	Record store.Command
	task   *task
}

// NewPlan works out a command's policy, and changes nothing.
func NewPlan(w project.Workspace, cmd Command) (*Plan, error) {
	t, err := newTask(w, cmd)
	if err != nil {
		return nil, err
	}
	return &Plan{Config: t.config, Policy: t.policy, Record: t.record, task: t}, nil
}

// Leaving returns what another machine may see of a workspace. Whatever the profile, that excludes the keys and .env
// files that git doesn't track, and everything that was hidden from any of the workspace's runs.
func (p *Plan) Leaving(h *store.Head) visibility.View {
	leaving := p.Policy
	leaving.Profile = policy.Untrusted
	leaving.Hide = slices.Concat(leaving.Hide, text.Convert[string](h.Strictest.Hide))
	return visibility.Of(p.task.workspace.Project, leaving, nil)
}

// GitFiles returns the files that give a task on another machine what a task on an image gets of the user's
// configuration of git. home is the task's home there. All the files are directly in it.
func (p *Plan) GitFiles(ctx context.Context, home string) []sandbox.File {
	view := visibility.Of(p.task.project, p.Policy, nil)
	settings, list := p.task.readUsersGit(ctx).contents(home+"/.gitignore", view.HidesByPolicy)
	if settings == "" {
		return nil
	}
	return append(list, sandbox.File{Path: home + "/.gitconfig", Content: settings})
}

// OpenImage returns the command's image, unpacked. It fetches the image if need be. The caller must call release.
func (p *Plan) OpenImage(ctx context.Context) (_ *image.Held, release func(), _ error) {
	release, err := p.task.openImage(ctx)
	return p.task.image, release, err
}

// CoveredInImage returns the directory of the image that the project would cover on this machine, if the image has
// files there. Otherwise it returns "". It fetches the image.
func (p *Plan) CoveredInImage(ctx context.Context) (string, error) {
	t := p.task
	closeImage, err := t.openImage(ctx)
	if err != nil {
		return "", err
	}
	defer closeImage()
	if names, _ := fsx.Disk.ReadDir(t.image.Root + t.at); len(names) == 0 { // the image may lack the directory
		return "", nil
	}
	return t.at, nil
}

// CaughtUp calls do with the head that a run would start from, while no layer is collected.
func (p *Plan) CaughtUp(ctx context.Context, do func(*store.Head) error) error {
	t := p.task
	return control.OnlyAtRest(ctx, t.workspace, func(last *store.Head) error {
		t.head = last.With(last.Layers())
		t.keepsLayers = true
		t.noteConfinement()
		t.head.WithoutLogins = !t.showsGit() // what leaves the machine is hidden as under a strict profile
		if err := t.catchUp(ctx, last, p.Leaving(t.head), false); err != nil {
			return err
		}
		var err error
		t.head.Ground, err = control.LayGround(ctx, t.project.Ground(ground.Hiding{}), t.head, false)
		if err != nil {
			return err
		}
		return do(t.head)
	})
}
