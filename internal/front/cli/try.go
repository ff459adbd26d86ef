package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func runFlags() []cli.Flag {
	return append([]cli.Flag{
		switchFlag("apply", "run in a fresh workspace, and apply it if the command succeeds"),
		switchFlag("discard", "run in a fresh workspace, and drop it afterwards"),
		switchFlag("detach", "return once the command has started, on a terminal of its own; see ws attach"),
		valueFlag("report", "write the result as JSON to `FILE`"),
		switchFlag("no-follow", "don't pause the command to pass on what you change while it runs"),
		listFlag("publish", "make the task's `[HOSTPORT:]PORT` reachable on the host's loopback; HOSTPORT 0 picks one"),
		switchFlag("quiet", "print no summary", "q"),
	}, sandboxFlags()...)
}

func tryCommand() command {
	return command{
		name:       "try",
		args:       "CMD [ARG…]",
		summary:    "run a command in the workspace; nothing real changes",
		maxArgs:    anyNumber,
		wraps:      true,
		ownsOutput: true,
		details: "Everything from CMD on belongs to the command. The exit status is the command's,\n" +
			"or 124 for a timeout, or 125 if ws itself failed. With --attempts or --kube, it is 0\n" +
			"if any attempt succeeded, 130 after Ctrl-C, and otherwise 1. With --detach, it is 0 once\n" +
			"the command has started; after --kube --detach, ws pull --kube collects the results.",
		flags: slices.Concat(
			[]cli.Flag{valueFlag("c", "run `SCRIPT` with /bin/sh")}, runFlags(), attemptFlags(), kubeFlags()),
		action: tryAction,
	}
}

func tryAction(c *call) error {
	argv := c.args
	if c.flags.IsSet("c") {
		argv = append([]string{"/bin/sh", "-c", c.flags.String("c")}, c.args...)
	}
	if err := c.checkAttemptFlags(); err != nil {
		return err
	}
	if c.flags.IsSet("attempts") || c.flags.IsSet("kube") {
		return c.tryMany(workspace.Command{Argv: argv})
	}
	return c.try(workspace.Command{Argv: argv})
}

func shellCommand() command {
	return command{
		name:       "shell",
		summary:    "start your shell in the workspace",
		ownsOutput: true,
		flags:      runFlags(),
		details:    "The prompt shows the workspace's name, which $WS_SANDBOX holds too.",
		action:     shellAction,
	}
}

func shellAction(c *call) error {
	if isTerminal(os.Stdin) && !c.flags.Bool("quiet") {
		c.say("nothing that you do in this shell is real until you exit it and run ws apply")
	}
	shell := []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	cmd := workspace.Command{Argv: shell, Label: shell, PreferSnapshot: true}
	if isTerminal(os.Stdin) {
		cmd.Argv = withMarkedPrompt(shell[0])
	}
	return c.try(cmd)
}

// try runs a command in the foreground, with what the flags add to it.
func (c *call) try(cmd workspace.Command) error {
	box, err := c.sandbox()
	if err := cmp.Or(err, c.exclusive("apply", "discard")); err != nil {
		return err
	}
	ports, err := c.ports()
	if err != nil {
		return err
	}
	w, err := c.tryWorkspace()
	if err != nil {
		return err
	}
	var report *os.File
	if path := c.flags.String("report"); path != "" {
		report, err = os.Create(path)
		if err != nil {
			return workspace.NewError(workspace.ErrUsage, fmt.Errorf("--report: %w", err),
				"name a file that can be written")
		}
		defer report.Close()
	}
	box.Agent = cmd.Sandbox.Agent
	cmd.Sandbox = box
	cmd.Answer = askerIn(w, box).answer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Publish = ports
	cmd.Foreground = true
	cmd.NoReview = c.flags.Bool("quiet") && report == nil && !c.wantsFresh()
	cmd.NoFollow = c.flags.Bool("no-follow")
	cmd.Ready = c.progress.clear
	result, err := c.runTask(w, cmd)
	if err != nil {
		return err
	}
	c.summarize(w, result)
	applied, err := c.finishTry(w, result)
	if report != nil {
		c.details = []any{result.Changes.Report(), object{
			"workspace":          w.Name(),
			"step":               result.Step,
			"exit_code":          result.ExitCode,
			"stopped":            result.Stopped,
			"profile":            result.Profile,
			"runtime":            result.Runtime,
			"image":              result.Image,
			"backend":            result.Backend,
			"blocked_hosts":      append([]string{}, result.Blocked...),
			"conflicts_at_start": append([]string{}, result.Conflicts...),
			"usage":              result.Usage,
			"applied":            applied,
		}}
		_, failed := report.Write(encode(c.details...))
		err = cmp.Or(err, c.excuseLostReport(failed))
	}
	return cmp.Or(err, error(exitStatus(result.ExitCode)))
}

// wantsFresh reports whether the workspace is for this one command only.
func (c *call) wantsFresh() bool { return c.flags.Bool("apply") || c.flags.Bool("discard") }

func (c *call) tryWorkspace() (*workspace.Workspace, error) {
	w, err := c.workspace()
	if err != nil || !c.wantsFresh() {
		return w, err
	}
	if !c.flags.IsSet("workspace") {
		return w.Project().Workspace("try-" + strings.ToLower(rand.Text()[:6]))
	}
	names, err := w.Project().Names(context.Background())
	if slices.Contains(names, w.Name()) {
		return nil, c.usage("--apply and --discard need a fresh workspace, and %q exists", w.Name())
	}
	return w, err
}

func (c *call) summarize(w *workspace.Workspace, result *workspace.Result) {
	if result.Problem != "" {
		c.say("%s", result.Problem)
	}
	if result.Stopped != "" {
		c.say("%s; its changes are kept", result.Explain())
	}
	if len(result.Blocked) > 0 {
		c.say("blocked: %s; allow one with --allow-host %s", text.Some(result.Blocked, 20), result.Blocked[0])
	}
	if c.flags.Bool("quiet") {
		return
	}
	if mayBeSandbox(result) {
		for _, hint := range result.Hints {
			c.say("if the sandbox is the cause: %s", hint)
		}
	}
	if conflicts := result.ExplainConflicts(); conflicts != "" {
		c.say("%s; ws status%s says why", conflicts, nameFlag(w.Name()))
	}
	if result.Step == 0 {
		c.say("the command made no changes in workspace %q", w.Name())
	} else {
		c.say("step %d in workspace %q: %s", result.Step, w.Name(), cmp.Or(result.Changes.Summary(true), "no changes"))
	}
	c.sayPendingPushes(result.Changes)
	const most = 8
	findings := result.Changes.BriefFindings()
	for i, f := range findings {
		if i == most {
			c.say("and %d more findings", len(findings)-most)
			break
		}
		c.say("%s", f)
	}
}

// mayBeSandbox reports whether a command failed in a way that the sandbox could have caused.
func mayBeSandbox(result *workspace.Result) bool {
	const (
		signalBase = 128 // a signal adds its number; git fails with exactly this
		highest    = 255 // ssh fails with this
	)
	code := result.ExitCode
	if code == signalBase || code == highest {
		return true
	}
	explained := result.Problem != "" || result.Stopped != ""
	return code != 0 && code < signalBase && !explained
}

func (c *call) finishTry(w *workspace.Workspace, result *workspace.Result) (applied bool, err error) {
	pending := len(result.Changes.Changes) > 0
	fresh := c.wantsFresh()
	switch {
	case c.flags.Bool("discard") || (fresh && !pending):
		_, err = w.Discard(context.Background(), workspace.DiscardOptions{})
		if err == nil && pending && !c.flags.Bool("quiet") {
			c.say("discarded; bring it back with: ws undo")
		}
		return c.flags.Bool("apply") && result.ExitCode == 0, err
	case fresh && result.ExitCode == 0 && result.Stopped != "":
		cause := errors.New("the command was stopped before it finished, so nothing was applied")
		hint := fmt.Sprintf("ws review%[1]s | ws apply%[1]s | ws discard%[1]s", nameFlag(w.Name()))
		return false, workspace.NewError(workspace.ErrFailed, cause, hint)
	case fresh && result.ExitCode == 0:
		c.tolerateOutputErrors()
		err = c.apply(w, workspace.ApplyOptions{})
		return err == nil, err
	case pending && result.Shared && !c.flags.Bool("quiet"):
		c.say("other commands go on there; next: ws review%[1]s | ws apply --live%[1]s", nameFlag(w.Name()))
	case pending && !c.flags.Bool("quiet"):
		keep := "apply"
		if keepsBranch, _ := w.KeepsBranch(context.Background()); keepsBranch { // an error changes only this hint
			keep = "export"
		}
		c.say("next: ws review%[1]s | ws %[2]s%[1]s | ws discard%[1]s", nameFlag(w.Name()), keep)
	}
	return false, nil
}

// sayPendingPushes says so if a task has pushed to a repository on this machine. Git has reported success by then, but
// the push is a change like any other.
func (c *call) sayPendingPushes(changes *review.Review) {
	for _, change := range changes.In(review.Outside) {
		if repository, _, isRef := strings.Cut(change.Path, "/refs/heads/"); isRef && !change.IsDir() {
			c.say("the push to %s is only pending; ws apply --outside makes it real, "+
				"or ws export the branch and push that yourself", text.Path(repository))
			return
		}
	}
}
