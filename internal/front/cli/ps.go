package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

const (
	clearScreen = "\x1b[H\x1b[2J"
	bell        = "\a"
)

func psCommand() command {
	return command{
		name:    "ps",
		summary: "list running tasks, which of them need you, what they use and their ports; and Jobs on Kubernetes",
		details: "An agent is working, waiting for you, or blocked on a host. Those that need you come first.",
		flags:   []cli.Flag{allFlag(), switchFlag("watch", "refresh every second, and ring when an agent needs you")},
		action:  inProject(psAction),
	}
}

func psAction(c *call, p *workspace.Project) error {
	watch := c.flags.Bool("watch")
	var before []workspace.Task
	for {
		tasks, err := fromProjects(c, p, (*workspace.Project).Tasks)
		jobs, jobsErr := fromProjects(c, p, (*workspace.Project).Jobs)
		if err := cmp.Or(err, jobsErr); err != nil {
			return err
		}
		if watch && isTerminal(os.Stdout) && !c.json {
			fmt.Print(clearScreen)
			if hasNewNeed(before, tasks) {
				fmt.Print(bell)
			}
		}
		before = tasks
		err = c.report(func() { c.printTasks(tasks, jobs) }, object{"tasks": tasks, "jobs": jobs})
		if err != nil || !watch {
			return err
		}
		time.Sleep(time.Second)
	}
}

// urgency is 0 for a task that doesn't need the user, and more the more it does.
func urgency(t workspace.Task) int { return slices.Index([]string{"waiting", "blocked"}, t.State) + 1 }

// hasNewNeed reports whether a task that was listed before has come to need the user more.
func hasNewNeed(before, now []workspace.Task) bool {
	return slices.ContainsFunc(now, func(t workspace.Task) bool {
		return slices.ContainsFunc(before, func(old workspace.Task) bool {
			return old.Project == t.Project && old.Workspace == t.Workspace && urgency(t) > urgency(old)
		})
	})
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
	slices.SortStableFunc(tasks, func(a, b workspace.Task) int { return urgency(b) - urgency(a) })
	rows := [][]string{strings.Fields("WORKSPACE PROFILE STATE TIME CPU MEMORY TASKS WRITTEN PORTS COMMAND")}
	for _, t := range tasks {
		if c.flags.Bool("all") {
			t.Workspace = text.Path(t.Project) + ": " + t.Workspace
		}
		rows = append(rows, []string{
			t.Workspace,
			t.Profile,
			stateCell(t),
			briefDuration(time.Since(t.Started)),
			briefDuration(t.Usage.CPU),
			text.Size(t.Usage.Memory),
			strconv.Itoa(t.Usage.Tasks),
			text.Size(t.Usage.Written),
			portsCell(t.Ports),
			commandCell(t),
		})
	}
	table(os.Stdout, rows)
	for _, t := range tasks {
		if len(t.BlockedOn) > 0 {
			c.printBlock(t)
		}
	}
}

func stateCell(t workspace.Task) string {
	if t.State != "working" && t.State != "waiting" {
		return t.State
	}
	return t.State + " " + time.Since(t.Since).Round(time.Second).String()
}

// commandCell returns an agent's name and latest prompt, or else the task's command.
func commandCell(t workspace.Task) string {
	if t.Prompt == "" {
		return fmt.Sprintf("%.100s", text.Command(t.Argv...))
	}
	return fmt.Sprintf("%.20s: %.60s", text.Command(t.Argv[0]), text.Line(t.Prompt))
}

// printBlock says which hosts an agent is blocked on, and how to let it go on.
func (c *call) printBlock(t workspace.Task) {
	flags := nameFlag(t.Workspace)
	if c.flags.Bool("all") {
		flags = " --project " + text.Command(t.Project) + flags
	}
	fmt.Printf("%s was refused %s; allow that, or add --deny: ws approve%s %s\n",
		t.Workspace, text.Line(text.Some(t.BlockedOn, 3)), flags, text.Command(t.BlockedOn[0]))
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
