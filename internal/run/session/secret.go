package session

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/store"
)

// bundlePath is where a task finds the certificates that make it trust the broker.
const bundlePath = "/run/ws/certificates.pem"

// When root runs apt, apt downloads as another user, which no task can become. aptStaysRoot is the setting that keeps
// apt from switching users. aptSettings is the file in which a task with an allowlist finds that setting.
const (
	aptStaysRoot = "APT::Sandbox::User \"root\";\n"
	aptSettings  = "/run/ws/apt.conf"
)

// findCredentials looks up the values of the policy's secrets. A secret that only a configuration file names need not
// be set.
func (t *task) findCredentials() error {
	asked := t.command.Sandbox.Bindings()
	for _, binding := range t.policy.Bindings() {
		value := policy.Get(slices.Concat(t.project.Env, t.policy.Env), binding.Name)
		value = strings.TrimSpace(value)
		switch {
		case strings.ContainsAny(value, "\r\n"):
			return fault.New(fault.Usage, "--secret: $%s has several lines, which no header can hold", binding.Name).
				Next("pass it with --env, if the task may see it")
		case value != "":
			credential := broker.Credential{Binding: binding, Value: value}
			t.credentials = append(t.credentials, credential)
			if !credential.CanBeMasked() && slices.Contains(asked, binding) {
				t.project.Notify("$" + binding.Name + " is too short to be masked in replies")
			}
		case slices.Contains(asked, binding):
			return fault.New(fault.Usage, "--secret: $%s is not set", binding.Name).Next("export it, and try again")
		}
	}
	return nil
}

// usesBroker reports whether the command's requests go through the credential broker. That is so with any allowlist,
// since the user can later grant a host that needs the broker.
func (t *task) usesBroker() bool { return t.policy.Net == policy.NetAllowlist }

// conceal returns a copy of a list with placeholders for the credentials in it.
func (t *task) conceal(list []string) []string {
	list = slices.Clone(list)
	for i := range list {
		list[i] = broker.Conceal(list[i], t.credentials)
	}
	return list
}

// withPlaceholders returns an environment in which no variable has a credential's value.
func (t *task) withPlaceholders(env []string) []string {
	env = slices.Clone(env)
	for i, setting := range env {
		if name, value, isSetting := strings.Cut(setting, "="); isSetting {
			env[i] = name + "=" + broker.Conceal(value, t.credentials)
		}
	}
	for _, c := range t.credentials {
		env = policy.Set(env, c.Name+"="+c.Placeholder())
	}
	if t.usesBroker() {
		for _, name := range broker.TrustVariables {
			env = policy.Set(env, name+"="+bundlePath)
		}
		if os.Geteuid() == 0 && policy.Get(env, "APT_CONFIG") == "" {
			env = policy.Set(env, "APT_CONFIG="+aptSettings)
		}
	}
	return env
}

// openBroker gives the command's network a broker for the run with the given ID. All commands of a run derive theirs
// from one seed.
func (n *network) openBroker(run string) error {
	t := n.task
	if !t.usesBroker() {
		return nil
	}
	seed, err := t.project.Store.Seed("broker of " + run)
	if err != nil {
		return fmt.Errorf("starting the credential broker: %w", err)
	}
	credentials := t.credentials
	if t.command.visited != nil {
		credentials = nil // the run's other commands could use them
	}
	n.broker = broker.New(broker.Options{
		Credentials: func() []broker.Credential { return append(t.loginCredentials(), credentials...) },
		Hosts:       slices.Concat(t.rules, egress.PresetRules()),
		Renewed:     t.keepRenewal,
		Seed:        seed,
		Getenv:      t.project.Getenv,
		Used:        n.noteUse,
		Failed:      n.noteFailure,
	})
	return nil
}

// beginFiles starts to make the files that a new sandbox needs for the broker. The returned function waits for those
// files.
func (n *network) beginFiles() func() ([]sandbox.File, error) {
	b := n.broker
	if b == nil {
		return func() ([]sandbox.File, error) { return nil, nil }
	}
	files := sync.OnceValues(func() ([]sandbox.File, error) {
		bundle, err := b.Bundle()
		return []sandbox.File{
			{Path: bundlePath, Content: string(bundle), Covers: broker.SystemBundle()},
			{Path: aptSettings, Content: aptStaysRoot},
		}, err
	})
	go func() { _, _ = files() }() // the caller's own call gets the result and the error
	return files
}

// mostUses bounds how many uses of a secret one command can make ws store. Past that bound, only one use in
// usesInRecord is recorded.
const (
	mostUses     = 20_000
	usesInRecord = 1000
)

func (n *network) noteUse(use broker.Use) error {
	request := fmt.Sprintf("%s to %s: %.200s", use.Name, use.Address, text.Line(secrets.Mask(use.Method+" "+use.Path)))
	if count := n.uses.Add(1); count > mostUses {
		if count%usesInRecord != 0 {
			return nil
		}
		request += fmt.Sprintf(" (use %d of this command)", count)
	}
	t := n.task
	return t.project.Store.Record(context.Background(), store.SecretUsed{Workspace: t.workspace.Name, Request: request})
}

// noteFailure keeps the broker's last error for each host, since the task may show no more than an HTTP status.
func (n *network) noteFailure(address string, why error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failures[address] = why
}

func (n *network) hints() (hints []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for address, why := range n.failures {
		hints = append(hints, "the broker could not reach "+address+": "+text.Line(why.Error()))
	}
	slices.Sort(hints)
	if t := n.task; len(t.credentials) > 0 && policy.IsOpen(t.policy.Net) {
		hints = append(hints,
			"with --net "+t.policy.Net+" there is no broker, so $"+t.credentials[0].Name+" was only a placeholder")
	}
	return hints
}
