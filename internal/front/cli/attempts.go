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

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

func attemptFlags() []cli.Flag {
	return []cli.Flag{
		valueFlag("attempts", "run the command in `N` forks, NAME-1 to NAME-N, with $WS_ATTEMPT set"),
		valueFlag("jobs", "run at most `JOBS` attempts at a time", "j"),
		valueFlag("kube", "run on Kubernetes; --kube=`CONTEXT` picks kubectl's context"),
		valueFlag("registry", "with --kube, pass the project and the results through the repository `REPO`"),
		switchFlag("detach", "with --kube, return at once; ws pull --kube collects the results"),
		switchFlag("dry-run", "with --kube, print the manifests and do nothing"),
	}
}

const exitInterrupted = 130

// checkAttemptFlags refuses combinations of flags in which one flag would have no effect.
func (c *call) checkAttemptFlags() error {
	for _, name := range []string{"registry", "detach", "dry-run"} {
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

// tryMany carries out ws try with --attempts or --kube.
func (c *call) tryMany(argv []string) error {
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
	cmd := workspace.Command{Argv: argv, Sandbox: box, NoFollow: c.flags.Bool("no-follow")}
	if c.flags.IsSet("kube") {
		o := workspace.KubeOptions{
			Context:  c.flags.String("kube"),
			Registry: c.flags.String("registry"),
			Attempts: count,
			Jobs:     jobs,
		}
		return c.tryOnCluster(w, cmd, o)
	}
	board := c.newBoard()
	options := workspace.AttemptOptions{Count: count, Jobs: jobs, Changed: board.show}
	attempts, err := w.Attempts(interruptible(), cmd, options)
	board.clear()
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
	board := c.newBoard()
	err = job.Collect(ctx, board.show)
	board.clear()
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
			board := c.newBoard()
			err = errors.Join(err, job.Collect(ctx, board.show))
			board.clear()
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

// attemptBoard shows the state of each attempt on the terminal, and redraws the table in place.
type attemptBoard struct {
	call    *call
	enabled bool
	lines   int // how many lines are on the screen
}

func (c *call) newBoard() *attemptBoard {
	enabled := isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" && !c.flags.Bool("quiet")
	return &attemptBoard{call: c, enabled: enabled}
}

func (b *attemptBoard) show(attempts []workspace.Attempt) {
	width, height, err := term.GetSize(int(os.Stderr.Fd()))
	if !b.enabled || err != nil {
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
	b.call.progress.clear()
	b.clear()
	for line := range strings.Lines(screen.String()) {
		fmt.Fprintf(os.Stderr, "%.*s\n", max(width-1, 20), strings.TrimRight(line, " \n"))
		b.lines++
	}
}

func (b *attemptBoard) clear() {
	if b.lines > 0 {
		fmt.Fprintf(os.Stderr, "\r\x1b[%dA\x1b[J", b.lines)
	}
	b.lines = 0
}
