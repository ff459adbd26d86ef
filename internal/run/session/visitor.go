package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/store"
)

// A visitor is a command that joins a run under the run's settings, which differ from its own. The commands of a run
// can read each other's environment and reach each other's proxy, so a visitor must bring nothing that the run lacks:
// its environment is filtered by the run's profile, its proxy allows only the run's hosts, and its broker has no
// secret.

// anotherRun is the error of a command whose policy was worked out for one run, or for none, and that finds another.
type anotherRun struct {
	run *store.Run // the run to visit; nil if there is none any more
}

func (anotherRun) Error() string { return "the workspace's tasks keep starting and ending" }

// runOrVisit runs the task. If the command has to visit a run, runOrVisit works the policy out anew. It returns the
// task that has run in the end.
func (t *task) runOrVisit(ctx context.Context, cmd Command) (*task, *Result, error) {
	const mostTries = 5
	for try := 1; ; try++ {
		result, err := t.run(ctx)
		found, isOther := errors.AsType[anotherRun](err)
		if !isOther {
			return t, result, err
		}
		if try == mostTries {
			return t, nil, fault.New(fault.Running, "%w", err).Next("try again, or use another workspace with -w")
		}
		cmd.visited = found.run
		next, err := newTask(t.workspace, cmd)
		if err != nil {
			return t, nil, err
		}
		next.streams = t.streams
		t = next
	}
}

// checkSettings returns nil if the command may join a run with the policy that it has now.
func (t *task) checkSettings(run *store.Run) error {
	visited := t.command.visited
	switch {
	case visited == nil && run.Settings == t.settingsHash():
		return nil
	case visited == nil && t.mayVisit(run):
		return anotherRun{run}
	case visited != nil && visited.ID != run.ID:
		return anotherRun{}
	case visited != nil && run.Net == t.policy.Net && run.Image == t.record.Image:
		// The user may have denied a host since the run began, and the image's tag may have moved.
		settings := fmt.Sprintf("profile %s, network %s", t.policy.Profile, t.policy.Net)
		if t.policy.Image != "" {
			settings += ", image " + text.Path(t.policy.Image)
		}
		t.project.Notify(fmt.Sprintf("joining %.60s under its settings (%s)",
			control.Describe(t.workspace, run), settings))
		return nil
	}
	refusal := fault.New(fault.Running, "%s is running in workspace %q with other sandbox settings (profile %s)",
		control.Describe(t.workspace, run), t.workspace.Name, run.Profile)
	if t.policy.Agent != "" && t.policy.Agent != run.Agent.Name {
		return refusal.Next("an agent can't join that sandbox: wait, or use another workspace with -w; "+
			"or ws kill%s, and start the agent first", t.workspace.Flag())
	}
	if t.policy.Agent != "" {
		return refusal.Next("give the agent the same sandbox flags, wait, or use another workspace with -w")
	}
	return refusal.Next("give the same sandbox flags or none to join it, wait for it, or use another workspace with -w")
}

// mayVisit reports whether the command leaves the choice of a sandbox open. --show and --share may only name what the
// run has too, and are how the user accepts those paths.
func (t *task) mayVisit(run *store.Run) bool {
	if run.Sandbox == nil || t.command.Warm != nil || store.IsInternal(t.workspace.Name) {
		return false
	}
	flags := t.command.Sandbox.Settings
	lacksPath := func(own []string, runs []text.Raw) bool {
		return slices.ContainsFunc(own, func(path string) bool { return !slices.Contains(runs, text.Raw(path)) })
	}
	if len(flags.Show) > 0 && lacksPath(t.policy.Show, run.Sandbox.Show) ||
		len(flags.Share) > 0 && lacksPath(t.policy.Share, run.Sandbox.Share) {
		return false
	}
	flags.Timeout, flags.Env, flags.Show, flags.Share = 0, nil, nil, nil
	return fmt.Sprint(flags) == fmt.Sprint(policy.Settings{})
}

// takeVisitedSettings gives a visitor the settings of its run, unless those are looser than its own.
func (t *task) takeVisitedSettings() error {
	run := t.command.visited
	if run == nil {
		return nil
	}
	own, runs := t.policy.Settings, settingsOf(run)
	if ways := runs.LooserThan(own); len(ways) > 0 {
		return fault.New(fault.Running,
			"%s is running in workspace %q with looser sandbox settings than this command's: %s",
			control.Describe(t.workspace, run), t.workspace.Name, text.Some(ways, 6)).
			Next("give the same sandbox flags to join it (beside an agent, only its --show and --share), " +
				"wait for it, or use another workspace with -w")
	}
	runs.Timeout = own.Timeout
	runs.Env = own.Env
	runs.Backend = own.Backend
	runs.Secret = slices.Concat(runs.Secret, own.Secret) // only so that their values are concealed
	t.policy.Settings = runs
	return nil
}

// withoutSecrets takes the variables of all secrets out of a visitor's environment. Their placeholders would be of no
// use, since a visitor's broker replaces none.
func (t *task) withoutSecrets(env []string) []string {
	if t.command.visited == nil {
		return env
	}
	for _, binding := range t.policy.Bindings() {
		env = slices.DeleteFunc(env, func(setting string) bool { return strings.HasPrefix(setting, binding.Name+"=") })
	}
	return env
}

// runSettingsOf returns a policy as a run's record has it.
func runSettingsOf(p policy.Policy) *store.RunSettings {
	s := p.WithoutAgent()
	return &store.RunSettings{
		Profile: s.Profile, Net: s.Net, Runtime: s.Runtime, Image: text.Raw(s.Image), AllowHost: s.AllowHost,
		Show: text.Convert[text.Raw](s.Show), Share: text.Convert[text.Raw](s.Share), KillOn: s.KillOn,
		Secret: s.Secret, Memory: s.Memory, Disk: s.Disk, Pids: s.Pids, CPUs: s.CPUs,
	}
}

// settingsOf is the reverse of runSettingsOf.
func settingsOf(run *store.Run) policy.Settings {
	c := run.Sandbox
	return policy.Settings{
		Profile: c.Profile, Net: c.Net, Runtime: c.Runtime, Image: string(c.Image), AllowHost: c.AllowHost,
		Show: text.Convert[string](c.Show), Share: text.Convert[string](c.Share), KillOn: c.KillOn,
		Secret: c.Secret, Memory: c.Memory, Disk: c.Disk, Pids: c.Pids, CPUs: c.CPUs,
		Hide: text.Convert[string](run.Hide),
	}
}
