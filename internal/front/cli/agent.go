package cli

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func agentCommand() command {
	return command{
		name:    "agent",
		args:    "[NAME [ARG…]]",
		summary: "run a coding agent in the workspace, with a step for each turn",
		details: "NAME is claude, codex, gemini, opencode, pi, or one from your configuration; " +
			"without it they are listed.\n" +
			"The agent has the agent profile with no time limit, reaches its own hosts, and never sees its API key.\n" +
			"Everything after NAME belongs to the agent. One that is started for an editor runs as under ws acp.",
		maxArgs:    anyNumber,
		wraps:      true,
		ownsOutput: true,
		flags: append(slices.Concat(runFlags(), attemptFlags()),
			switchFlag("json", "list the agents as one JSON object")),
		action: inProject(agentAction),
	}
}

func agentAction(c *call, p *workspace.Project) error {
	if err := c.checkAttemptFlags(); err != nil {
		return err
	}
	if len(c.args) == 0 && c.flags.IsSet("attempts") {
		return c.usage("--attempts needs the name of an agent")
	}
	if len(c.args) == 0 {
		return c.listAgents(p)
	}
	if c.json {
		return c.usage("--json is for the list of agents; --report FILE gives the result of a run")
	}
	agent, err := p.Agent(c.args[0])
	if err != nil {
		return err
	}
	if cmd := agent.Command(c.args[1:]...); namesACP(agent, cmd.Argv) || isGreetedByEditor() {
		return c.serveEditor(cmd)
	}
	if !isInstalled(agent) && agent.Package != "" && !c.flags.IsSet("image") { // an image has its own PATH
		c.say("%s is not on your PATH; install it with: npm install -g %s", text.Path(agent.Argv[0]), agent.Package)
	} else if agent.Note != "" && !c.flags.Bool("quiet") {
		c.say("%s", agent.Note)
	}
	if c.flags.IsSet("attempts") {
		return c.tryMany(agent.Command(c.args[1:]...))
	}
	return c.try(agent.Command(c.args[1:]...))
}

func isInstalled(agent workspace.Agent) bool {
	_, err := exec.LookPath(agent.Argv[0])
	return err == nil
}

func (c *call) listAgents(p *workspace.Project) error {
	agents, err := p.Agents()
	return c.reportUnless(err, func() {
		for _, agent := range agents {
			state := "not installed"
			if isInstalled(agent) {
				state = "installed"
			}
			set := slices.DeleteFunc(agent.Keys, func(name string) bool { return os.Getenv(name) == "" })
			key := "no key is set, so it uses its own login"
			if len(set) > 0 {
				key = "brokered: " + strings.Join(set, ", ")
			}
			fmt.Printf("%-10s %-14s %s\n", agent.Name, state, key)
		}
	}, object{"agents": agents})
}
