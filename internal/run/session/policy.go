package session

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/policy/assess"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

func (t *task) resolvePolicy() (err error) {
	p := t.project
	t.config, err = p.Config()
	if err != nil {
		return err
	}
	if err := t.continueOwnConversation(); err != nil {
		return err
	}
	t.policy, err = t.config.Resolve(policy.Request{
		Flags:   t.command.Sandbox.Settings,
		Dir:     p.Dir,
		Lasting: t.command.Lasting,
		Floor:   t.command.Sandbox.AtLeast,
		Assess:  t.assessedProfile,
		Agent:   agent.Start{Argv: t.command.Argv, Dir: t.command.Dir, Top: p.Repo().Top},
	})
	if err != nil {
		return err
	}
	if err := t.takeVisitedSettings(); err != nil {
		return err
	}
	if store.IsCheck(t.workspace.Name) && p.IsInMount() {
		t.policy.Backend = "copy" // a mount refuses tasks, so a check of a commit there can't lie on its files
	}
	t.policy.Publish, err = publish.Distinct(t.command.Publish)
	if err != nil {
		return err
	}
	if len(t.policy.Skipped) > 0 && !store.IsInternal(t.workspace.Name) && t.command.visited == nil {
		keys := strings.Join(t.policy.Skipped, ", ")
		p.Notify(".ws.toml would loosen the sandbox, so these keys are skipped: " + keys +
			"; read it, then run: ws trust")
	}
	if t.policy.Agent != "" {
		t.command.Argv = t.policy.Preset.Command
	}
	t.separateFromSiblings()
	switch t.policy.Net {
	case policy.NetAllowlist:
		t.rules, err = egress.ParseRules(t.policy.AllowHost...)
		t.rules = append(t.rules, egress.Mirrors(t.policy.AllowHost, p.Home, p.Getenv)...)
	case policy.NetPrivate:
		t.rules = []egress.Rule{{Any: true}}
	}
	t.runSettings = runSettingsOf(t.policy) // before the rulings, which a visitor applies for itself
	return cmp.Or(err, t.applyRulings())
}

// assessedProfile returns the profile that auto stands for, judging by the text of the command.
func (t *task) assessedProfile() string {
	level, reasons := assess.Script(text.Script(t.command.Argv))
	if level == assess.Low {
		return policy.Standard
	}
	profile := policy.Untrusted
	if level == assess.Medium {
		profile = policy.Agent
	}
	if t.command.visited == nil { // a visitor has been told already
		t.project.Notify("using the " + profile + " profile: " + text.Line(reasons[0]))
	}
	return profile
}

// Concealed returns a function that reports whether a sandbox with the given settings would hide a path from its task.
func Concealed(w project.Workspace, o Overrides) (func(path string) bool, error) {
	t, err := newTask(w, Command{Argv: []string{"true"}, Sandbox: o})
	if err != nil {
		return nil, err
	}
	return visibility.Of(w.Project, t.policy, nil).Concealed(), nil
}

// settingsHash returns a hash that is the same for commands that can share a sandbox.
func (t *task) settingsHash() string {
	s := t.policy.Settings
	// These are each command's own.
	s.Timeout = 0
	s.Env = nil
	s.Image = t.record.Image
	s.At = t.at
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", s))
	return hex.EncodeToString(sum[:8])
}

// describePolicy returns a policy as one line for the audit trail. The line has the names of variables, and never their
// values.
func describePolicy(s policy.Policy) string {
	parts := []string{"net=" + s.Net}
	if s.Agent != "" {
		parts = append(parts, "agent="+s.Agent)
	}
	if len(s.Publish) > 0 {
		parts = append(parts, describePorts(s.Publish))
	}
	if s.Runtime == policy.GVisor {
		parts = append(parts, "runtime="+s.Runtime)
	}
	if s.Image != "" {
		parts = append(parts, "image="+text.Line(s.Image))
	}
	if s.Image != "" && s.At != "" {
		parts = append(parts, "at="+text.Line(s.At))
	}
	list := func(key string, values []string) {
		if len(values) > 0 {
			parts = append(parts, key+"="+text.Line(strings.Join(values, ",")))
		}
	}
	limit := func(key string, isSet bool, value string) {
		if isSet {
			parts = append(parts, key+"="+strings.ReplaceAll(value, " ", ""))
		}
	}
	var variables []string
	for _, setting := range s.Env {
		name, _, _ := strings.Cut(setting, "=")
		variables = append(variables, name)
	}
	list("allow-host", s.AllowHost)
	list("hide", s.Hide)
	list("show", s.Show)
	list("share", s.Share)
	list("cow", s.Cow)
	list("env", variables)
	list("secret", s.Secret)
	list("kill-on", s.KillOn)
	limit("timeout", s.Timeout != 0, s.Timeout.String())
	limit("memory", s.Memory != 0, text.Size(s.Memory))
	limit("disk", s.Disk != 0, text.Size(s.Disk))
	limit("pids", s.Pids != 0, fmt.Sprint(s.Pids))
	limit("cpus", s.CPUs != 0, fmt.Sprint(s.CPUs))
	return strings.Join(parts, " ")
}
