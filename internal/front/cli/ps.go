package cli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

const clearScreen = "\x1b[H\x1b[2J"

func psCommand() command {
	return command{
		name:    "ps",
		summary: "list running tasks, what they use and their published ports; and Jobs on Kubernetes",
		flags:   []cli.Flag{allFlag(), switchFlag("watch", "refresh every second, until Ctrl-C")},
		action:  inProject(psAction),
	}
}

func psAction(c *call, p *workspace.Project) error {
	watch := c.flags.Bool("watch")
	for {
		tasks, err := fromProjects(c, p, (*workspace.Project).Tasks)
		jobs, jobsErr := fromProjects(c, p, (*workspace.Project).Jobs)
		if err := cmp.Or(err, jobsErr); err != nil {
			return err
		}
		if watch && isTerminal(os.Stdout) && !c.json {
			fmt.Print(clearScreen)
		}
		err = c.report(func() { c.printTasks(tasks, jobs) }, object{"tasks": tasks, "jobs": jobs})
		if err != nil || !watch {
			return err
		}
		time.Sleep(time.Second)
	}
}

func (c *call) printTasks(tasks []workspace.Task, jobs []*workspace.Job) {
	for _, j := range jobs {
		fmt.Printf("%s: %s in the Job %s (context %s, namespace %s), since %s: %.100s\n",
			j.Workspace, text.Count(len(j.Attempts), "attempt"),
			j.Name, text.Path(j.Context), text.Path(j.Namespace), ago(j.Started), text.Command(j.Argv...))
	}
	if len(tasks)+len(jobs) == 0 {
		c.say("no task is running")
	}
	if len(tasks) == 0 {
		return
	}
	rows := [][]string{{"WORKSPACE", "PROFILE", "TIME", "CPU", "MEMORY", "TASKS", "WRITTEN", "PORTS", "COMMAND"}}
	for _, t := range tasks {
		if c.flags.Bool("all") {
			t.Workspace = text.Path(t.Project) + ": " + t.Workspace
		}
		rows = append(rows, []string{
			t.Workspace,
			t.Profile,
			briefDuration(time.Since(t.Started)),
			briefDuration(t.Usage.CPU),
			text.Size(t.Usage.Memory),
			strconv.Itoa(t.Usage.Tasks),
			text.Size(t.Usage.Written),
			portsCell(t.Ports),
			fmt.Sprintf("%.100s", text.Command(t.Argv...)),
		})
	}
	table(os.Stdout, rows)
}

// portsCell formats a task's ports for the table of ws ps.
func portsCell(ports []workspace.Port) string {
	if len(ports) == 0 {
		return "-"
	}
	var specs []string
	for _, port := range ports {
		specs = append(specs, port.String())
	}
	return strings.Join(specs, ",")
}
