package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/policy/agent"
)

// Agent is a preset for running a coding agent.
type Agent struct {
	Name    string   `json:"name"`
	Argv    []string `json:"argv"`
	Package string   `json:"package,omitempty"` // on npm, if it is a built-in one
	// Keys names the variables that it can take a key from. Each that is set is brokered.
	Keys []string `json:"keys"`
	Note string   `json:"note,omitempty"` // what the preset turns off
}

// Agents lists the built-in presets, and those in the user's configuration.
func (p *Project) Agents() ([]Agent, error) {
	config, err := p.inner.Config()
	if err != nil {
		return nil, err
	}
	presets := config.Agents()
	describe := func(name string) Agent { return describeAgent(name, presets[name]) }
	return convert(slices.Sorted(maps.Keys(presets)), describe), nil
}

// Agent returns one of them.
func (p *Project) Agent(name string) (Agent, error) {
	config, err := p.inner.Config()
	if err != nil {
		return Agent{}, err
	}
	preset, err := config.Preset(name)
	return describeAgent(name, preset), err
}

func describeAgent(name string, preset agent.Preset) Agent {
	a := Agent{Name: name, Argv: preset.Command, Package: preset.Package, Keys: []string{}, Note: preset.Note}
	for _, spec := range preset.Secret {
		key, _, _ := strings.Cut(spec, "@")
		if !slices.Contains(a.Keys, key) {
			a.Keys = append(a.Keys, key)
		}
	}
	return a
}

// Command returns what runs the agent with some arguments: under the agent profile,
// with no time limit, and with a step for each turn that changes a file.
func (a Agent) Command(args ...string) Command {
	return Command{
		Argv:    slices.Concat(a.Argv, args),
		Label:   append([]string{a.Name}, args...),
		Sandbox: Sandbox{Agent: a.Name},
		Quiet:   true,
	}
}
