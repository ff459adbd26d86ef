package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

func attemptFlags() []cli.Flag {
	return []cli.Flag{
		valueFlag("attempts", "run the command in `N` forks, NAME-1 to NAME-N, with $WS_ATTEMPT set"),
		valueFlag("jobs", "run at most `JOBS` attempts at a time", "j"),
	}
}

func kubeFlags() []cli.Flag {
	return []cli.Flag{
		valueFlag("kube", "run on Kubernetes; --kube=`CONTEXT` picks kubectl's context"),
		valueFlag("registry", "with --kube, pass the project and the results through the repository `REPO`"),
		switchFlag("dry-run", "with --kube, print the manifests and do nothing"),
	}
}

const exitInterrupted = 130

// checkAttemptFlags refuses combinations of flags in which one flag would have no effect.
func (c *call) checkAttemptFlags() error {
	for _, name := range []string{"registry", "dry-run"} {
		if c.flags.IsSet(name) && !c.flags.IsSet("kube") {
			return c.usage("--%s goes with --kube", name)
		}
	}
	if c.flags.IsSet("jobs") && !c.flags.IsSet("attempts") {
		return c.usage("--jobs goes with --attempts")
	}
	var err error
	for _, many := range []string{"attempts", "kube"} {
		for _, single := range []string{"apply", "discard", "publish"} {
			err = cmp.Or(err, c.exclusive(many, single))
		}
	}
	return cmp.Or(err, c.exclusive("detach", "dry-run"), c.exclusive("dry-run", "report"))
}

func (c *call) count(flag string, otherwise int) (int, error) {
	if !c.flags.IsSet(flag) {
		return otherwise, nil
	}
	n, err := strconv.Atoi(c.flags.String(flag))
	if err != nil || n < 1 {
		return 0, c.usage("--%s: %q is not a number from 1 up", flag, c.flags.String(flag))
	}
	return n, nil
}

// tryMany is try with --attempts or --kube.
func (c *call) tryMany(cmd workspace.Command) error {
	box, boxErr := c.sandbox()
	count, countErr := c.count("attempts", 1)
	jobs, jobsErr := c.count("jobs", 0)
	if err := cmp.Or(boxErr, countErr, jobsErr); err != nil {
		return err
	}
	w, err := c.workspace()
	if err != nil {
		return err
	}
	box.Agent = cmd.Sandbox.Agent
	cmd.Sandbox = box
	cmd.NoFollow = c.flags.Bool("no-follow")
	cmd.Quiet = false // the comparison needs a step with each attempt's exit status
	if c.flags.IsSet("kube") {
		o := workspace.KubeOptions{
			Context:  c.flags.String("kube"),
			Registry: c.flags.String("registry"),
			Attempts: count,
			Jobs:     jobs,
		}
		return c.tryOnCluster(w, cmd, o)
	}
	options := workspace.AttemptOptions{Count: count, Jobs: jobs, Changed: c.showAttempts}
	attempts, err := w.Attempts(interruptible(), cmd, options)
	c.board.replace("")
	if len(attempts) == 0 {
		return err
	}
	return c.finishAttempts(w.Project(), attempts, err != nil)
}

func (c *call) tryOnCluster(w *workspace.Workspace, cmd workspace.Command, o workspace.KubeOptions) error {
	ctx := interruptible()
	if c.flags.Bool("dry-run") {
		manifests, err := w.Manifests(ctx, cmd, o)
		_, writeErr := os.Stdout.Write(slices.Concat(manifests...))
		return cmp.Or(err, writeErr)
	}
	job, err := w.Submit(ctx, cmd, o)
	if err != nil {
		return err
	}
	if c.flags.Bool("detach") {
		c.say("started the Job %s; next: ws pull --kube | ws kill%s", job.Name, nameFlag(w.Name()))
		return c.writeReport(object{"job": job})
	}
	err = job.Collect(ctx, c.showAttempts)
	c.board.replace("")
	if ctx.Err() != nil {
		c.say("deleting the Job %s", job.Name)
		err = job.Kill(context.Background())
	}
	if err != nil {
		return err
	}
	return c.finishAttempts(w.Project(), job.Attempts, ctx.Err() != nil)
}

// collectJobs carries out ws pull --kube. Ctrl-C ends only the waiting, and the Jobs keep running.
func (c *call) collectJobs(p *workspace.Project) error {
	ctx := interruptible()
	jobs, err := p.Jobs(ctx)
	attempts := []workspace.Attempt{}
	for _, job := range jobs {
		if !c.flags.IsSet("workspace") || job.Involves(c.flags.String("workspace")) {
			err = errors.Join(err, job.Collect(ctx, c.showAttempts))
			c.board.replace("")
			attempts = append(attempts, job.Attempts...)
		}
	}
	return c.reportEvenIfFailed(err, func() {
		if len(attempts) == 0 {
			c.say("there is no Job to collect")
		} else {
			c.compare(p, attempts)
		}
	}, object{"attempts": attempts})
}

func (c *call) finishAttempts(p *workspace.Project, attempts []workspace.Attempt, interrupted bool) error {
	if !c.flags.Bool("quiet") {
		c.compare(p, attempts)
	}
	status := exitFailed
	if interrupted {
		status = exitInterrupted
	} else if slices.ContainsFunc(attempts, workspace.Attempt.Succeeded) {
		status = 0
	}
	return cmp.Or(c.writeReport(object{"attempts": attempts}), error(exitStatus(status)))
}

func (c *call) writeReport(report object) error {
	if path := c.flags.String("report"); path != "" {
		return os.WriteFile(path, encode(report), 0o666)
	}
	return nil
}

// compare prints the attempts' workspaces side by side.
func (c *call) compare(p *workspace.Project, attempts []workspace.Attempt) {
	all, err := p.List(context.Background())
	if err != nil {
		c.say("they can't be compared: %v", err)
	}
	var list []workspace.Info
	for _, a := range attempts {
		at := slices.IndexFunc(all, func(w workspace.Info) bool { return w.Name == a.Workspace })
		if a.State != "ended" {
			c.say("%s has not run to its end", a.Workspace)
		} else if at >= 0 {
			all[at].ExitCode = a.ExitCode // an attempt that could not start has only the steps from before the fork
			list = append(list, all[at])
		}
		if a.Problem != "" {
			c.say("%s: %s", a.Workspace, a.Problem)
		}
	}
	c.progress.clear()
	if len(list) > 0 {
		c.printWorkspaces(list)
		best := attempts[max(slices.IndexFunc(attempts, workspace.Attempt.Succeeded), 0)].Workspace
		c.say("next: ws log --output -w %[1]s | ws review -w %[1]s | ws apply -w %[1]s", best)
	}
}

// showAttempts shows the state of each attempt, if there is a terminal.
func (c *call) showAttempts(attempts []workspace.Attempt) {
	width, height, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil || os.Getenv("TERM") == "dumb" || c.flags.Bool("quiet") {
		return
	}
	width, height = cmp.Or(width, 80), cmp.Or(height, 24) // a serial console has no size
	counts := map[string]int{}
	var rows [][]string
	for _, a := range attempts {
		counts[a.State]++
		state := a.State
		if state == "ended" {
			state = fmt.Sprint("exit ", a.ExitCode)
		}
		rows = append(rows, []string{a.Workspace, state, text.Line(a.Problem)})
	}
	// If they don't all fit, those that are running matter most.
	if room := max(height-3, 1); len(rows) > room {
		first := max(slices.IndexFunc(rows, func(row []string) bool { return row[1] == "running" }), 0)
		rows = rows[min(first, len(rows)-room):][:room]
	}
	var screen strings.Builder
	table(&screen, rows)
	fmt.Fprintf(&screen, "%d ended, %d running, %d waiting\n", counts["ended"], counts["running"], counts["waiting"])
	var cut strings.Builder
	for line := range strings.Lines(screen.String()) {
		fmt.Fprintf(&cut, "%.*s\n", max(width-1, 20), strings.TrimRight(line, " \n"))
	}
	c.progress.clear()
	c.board.replace(cut.String())
}

// attemptBoard keeps a table at the bottom of the terminal, and redraws it in place.
type attemptBoard struct {
	sync.Mutex
	table string // what is on the screen
}

func (b *attemptBoard) replace(table string) {
	b.Lock()
	defer b.Unlock()
	b.draw("", table)
}

// printAbove prints a message where the next table will not erase it.
func (b *attemptBoard) printAbove(message string) {
	b.Lock()
	defer b.Unlock()
	b.draw(message, b.table)
}

func (b *attemptBoard) draw(message, table string) {
	erase := ""
	if b.table != "" {
		erase = fmt.Sprintf("\r\x1b[%dA\x1b[J", strings.Count(b.table, "\n"))
	}
	fmt.Fprint(os.Stderr, erase+message+table)
	b.table = table
}
