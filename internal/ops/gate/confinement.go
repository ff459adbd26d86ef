package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// confinement is what tightens the checks' sandbox beyond the configuration. A check runs code that tasks wrote, such
// as tests, and a task must gain nothing by that.
type confinement struct {
	// hasUntrusted means that some check came with the code, and that the user has not trusted it.
	hasUntrusted bool
	// tasks is how the tasks that made the changes were confined. A check that names a profile is exempt.
	tasks store.Confinement
	// caller is the sandbox of a client that has asked for the checks, with its profile set. No check is exempt.
	caller session.Overrides
}

// of returns the sandbox settings for a check, apart from its image.
func (c confinement) of(check policy.Check) (box session.Overrides) {
	box.AtLeast = c.caller.Profile
	box.Hide = c.caller.Hide
	if !policy.IsOpen(c.caller.Net) {
		box.Net, box.AllowHost = c.caller.Net, c.caller.AllowHost
	}
	if c.hasUntrusted {
		box.Net, box.AllowHost = policy.NetNone, nil
		box.AtLeast = policy.Stricter(box.AtLeast, policy.Standard)
	}
	needsGVisor := c.caller.Runtime == policy.GVisor
	if check.Profile != "" && !check.Untrusted {
		box.Profile = policy.Stricter(check.Profile, box.AtLeast)
	} else {
		box.AtLeast = policy.Stricter(box.AtLeast, policy.Stricter(check.Profile, c.tasks.Profile))
		box.Hide = slices.Concat(text.Convert[string](c.tasks.Hide), box.Hide)
		needsGVisor = needsGVisor || c.tasks.GVisor
	}
	if needsGVisor {
		box.Runtime = policy.GVisor
	}
	return box
}

// slot returns the kind of workspace for the checks. Each kind has its own caches, so that code from a strict task
// can't leave a program there for a looser check to run.
func (c confinement) slot() store.SlotUse {
	if isStrict(c.of(policy.Check{}).AtLeast) {
		return store.ForStrictChecks
	}
	return store.ForChecks
}

func isStrict(profile string) bool { return policy.Stricter(profile, policy.Agent) == profile }

// tasksConfinement returns how a workspace's tasks were confined, as far as that binds its checks. A profile that the
// user has configured is the user's choice for the checks too.
func tasksConfinement(ctx context.Context, w project.Workspace, config policy.Config) (store.Confinement, error) {
	state, err := w.Project.Store.Current(ctx)
	if err != nil || state.Head(w.Name) == nil {
		return store.Confinement{}, err
	}
	h := state.Head(w.Name)
	tasks := h.Strictest
	steps, err := w.Project.Store.StepsAfter(ctx, h, 0, 0)
	for _, step := range steps { // only the steps say how a task on another machine was confined
		tasks.Profile = policy.Stricter(tasks.Profile, step.Command.Profile)
	}
	isConfigured := func(file policy.File) bool { return slices.Contains(policy.Profiles, file.Sandbox.Profile) }
	if !isStrict(tasks.Profile) || isConfigured(config.User) || config.Trusted && isConfigured(config.Project) {
		tasks.Profile = ""
	}
	// The patterns have lost their order. So those of the configuration, which apply anyway, must not be repeated, and
	// none may take another back.
	configured := slices.Concat(config.User.Sandbox.Hide, config.Project.Sandbox.Hide)
	tasks.Hide = slices.DeleteFunc(slices.Clone(tasks.Hide), func(pattern text.Raw) bool {
		return slices.Contains(configured, string(pattern)) || strings.HasPrefix(string(pattern), "!")
	})
	return tasks, err
}
