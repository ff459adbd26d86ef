package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func logCommand() command {
	return command{
		name:    "log",
		summary: "list the workspace's steps",
		flags: []cli.Flag{
			switchFlag("output", "instead, show what the workspace's detached commands or its attempt printed"),
		},
		action: inKnownWorkspace(logAction),
	}
}

func logAction(c *call, w *workspace.Workspace) error {
	if c.flags.Bool("output") {
		return c.showOutput(w)
	}
	steps, err := c.stepsOf(w)
	return c.reportUnless(err, func() {
		if len(steps) == 0 {
			c.say("no steps in workspace %q", w.Name())
			return
		}
		rows := [][]string{{"STEP", "EXIT", "FILES", "TIME", "MEMORY", "WHEN", "COMMAND"}}
		for _, s := range steps {
			took, memory := briefDuration(s.Duration), text.Size(s.Usage.Memory)
			if s.Duration == 0 { // a checkpoint or a sync, which is no command's end
				took, memory = "-", "-"
			}
			rows = append(rows, []string{
				strconv.Itoa(s.Step),
				strings.TrimSpace(fmt.Sprint(s.ExitCode, " ", s.Stopped)),
				strconv.Itoa(s.Changed),
				took,
				memory,
				ago(s.Started),
				fmt.Sprintf("%.200s", describeStep(s)),
			})
		}
		table(os.Stdout, rows)
	}, object{"workspace": w.Name(), "steps": steps})
}

func describeStep(s workspace.Step) string {
	switch {
	case s.Label == "":
		return text.Command(s.Argv...)
	case len(s.Argv) == 0 || s.Argv[0] == "ws":
		return "checkpoint: " + text.Line(s.Label)
	}
	return text.Command(s.Argv[0]) + ": " + text.Line(s.Label) // an agent that ended in the middle of a turn
}

func (c *call) showOutput(w *workspace.Workspace) error {
	var output strings.Builder
	err := w.Output(context.Background(), &output)
	return c.reportUnless(err, func() {
		if isTerminal(os.Stdout) {
			fmt.Print(text.Lines(output.String()))
		} else {
			fmt.Print(output.String())
		}
	}, object{"workspace": w.Name(), "output": output.String()})
}
