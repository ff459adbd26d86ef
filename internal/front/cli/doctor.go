package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		summary: "test the sandbox on this machine, and say how to close any gap",
		flags:   []cli.Flag{valueFlag("profile", "instead, list what the profile `agent` shows of home")},
		action:  inProject(doctorAction),
	}
}

func doctorAction(c *call, p *workspace.Project) error {
	if profile := c.flags.String("profile"); profile == "agent" {
		return c.listShown(p)
	} else if profile != "" {
		return c.usage("only --profile agent has a list of what it shows")
	}
	checks := p.Doctor(context.Background())
	ok := !slices.ContainsFunc(checks, func(d workspace.Diagnosis) bool { return !d.OK && !d.Optional })
	err := c.report(func() { printDiagnoses(checks) }, object{"ok": ok, "checks": checks})
	if err == nil && !ok {
		return exitStatus(exitFailed)
	}
	return err
}

func (c *call) listShown(p *workspace.Project) error {
	shown, err := p.ShownToAgents()
	return c.reportUnless(err, func() {
		for _, path := range shown {
			fmt.Println(path)
		}
	}, object{"shown": shown})
}

func printDiagnoses(checks []workspace.Diagnosis) {
	for _, d := range checks {
		mark := "FAIL"
		switch {
		case d.OK:
			mark = "ok  "
		case d.Optional:
			mark = "gap "
		}
		fmt.Printf("%s  %-23s %s\n", mark, d.Name, text.Line(d.Detail))
		if !d.OK {
			fmt.Printf("%-29s remedy: %s\n", "", d.Remedy)
		}
	}
}
