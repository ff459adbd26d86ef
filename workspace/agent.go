package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/policy/agent"
)

// Agent is a preset for running a coding agent: how to start the agent, and which API keys it uses.
type Agent struct {
	Name    string   `json:"name"`
	Argv    []string `json:"argv"`              // the program and its fixed arguments
	Package string   `json:"package,omitempty"` // the npm package that installs a built-in agent
	// ACP is the command line that serves an editor over the Agent Client Protocol, if the agent has one. Adapter is
	// the npm package that installs its program, if Package does not.
	ACP     []string `json:"acp,omitempty"`
	Adapter string   `json:"adapter,omitempty"`
	// Keys names the environment variables that the agent can take an API key from. For each variable that is set, the
	// agent gets a placeholder, and only the agent's own hosts get the real value.
	Keys []string `json:"keys"`
	Note string   `json:"note,omitempty"` // tells the user which of the agent's features the preset turns off
}

// Agents lists the built-in presets and the presets in the user's configuration, sorted by name.
func (p *Project) Agents() ([]Agent, error) {
	config, err := p.inner.Config()
	if err != nil {
		return nil, err
	}
	presets := config.Agents()
	describe := func(name string) Agent { return describeAgent(name, presets[name]) }
	return convert(slices.Sorted(maps.Keys(presets)), describe), nil
}

// Agent returns the preset of the given name, or an error if there is no such preset.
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
	a.ACP, a.Adapter = preset.ACP, preset.Adapter
	for _, spec := range preset.Secret {
		key, _, _ := strings.Cut(spec, "@")
		if !slices.Contains(a.Keys, key) {
			a.Keys = append(a.Keys, key)
		}
	}
	return a
}

// Command returns a Command that runs the agent with the given arguments. It runs under the agent profile with no time
// limit, and each of the agent's turns that changes a file becomes a step.
func (a Agent) Command(args ...string) Command {
	return Command{
		Argv:    slices.Concat(a.Argv, args),
		Label:   append([]string{a.Name}, args...),
		Sandbox: Sandbox{Agent: a.Name},
		Quiet:   true,
	}
}
