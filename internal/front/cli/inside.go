package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// A command that only reads works inside a sandbox too. The ws there sends its command line to the ws that started the
// task, which runs that line in a third ws, with askedVariable set. That ws answers only for the task's workspace,
// runs no program that the line names, and shows nothing that the sandbox hides.

// askedVariable holds an asker, as JSON.
const askedVariable = "WS_ASKED_BY_TASK"

// asker is the task that has sent a command line.
type asker struct {
	Project, Workspace text.Raw
	Sandbox            workspace.Sandbox
}

// flagsForTasks are all that a task may give.
var flagsForTasks = strings.Fields(`json step branch stat name-status z patch relative unified U word-diff
	ignore-all-space commits ignored no-ignored exclude outside color no-pager`)

// answer runs a task's command line in another ws, and returns what that prints.
func (task asker) answer(ctx context.Context, q workspace.Question) workspace.Answer {
	refusal := workspace.Answer{Stderr: []byte("ws: run that outside the sandbox\n"), ExitCode: exitUsage}
	if len(q.Args) == 0 || !slices.Contains(readingCommands, q.Args[0]) {
		return refusal
	}
	encoded, _ := json.Marshal(task) // it holds only plain values
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/proc/self/exe", q.Args...)
	cmd.Args[0] = "ws"
	cmd.Dir = q.Dir
	cmd.Env = append(os.Environ(), askedVariable+"="+string(encoded))
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if cmd.Run() != nil && cmd.ProcessState == nil {
		return refusal
	}
	return workspace.Answer{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), ExitCode: cmd.ProcessState.ExitCode()}
}

func askerIn(w *workspace.Workspace, box workspace.Sandbox) asker {
	box.Env = nil
	box.Show, box.Share = nil, nil // these may be relative to another directory, and without them only more is hidden
	return asker{text.Raw(w.Project().Root()), text.Raw(w.Name()), box}
}

// readingCommands are those that answer inside a sandbox, and in a mount.
var readingCommands = []string{"status", "review", "log", "diff", "show"}

// askedWorkspace returns the workspace of the task that has sent this command line; nil if none has.
func (c *call) askedWorkspace() (*workspace.Workspace, error) {
	var task asker
	if json.Unmarshal([]byte(os.Getenv(askedVariable)), &task) != nil {
		return nil, nil
	}
	for _, name := range c.flags.FlagNames() {
		if !slices.Contains(flagsForTasks, name) {
			cause := fmt.Errorf("%s is not for use in a sandbox", dashed(name))
			return nil, workspace.NewError(workspace.ErrUsage, cause, "leave it out, or run that in another terminal")
		}
	}
	c.conceal = &task.Sandbox
	p, err := workspace.Open(workspace.Options{Project: string(task.Project)})
	if err != nil {
		return nil, err
	}
	return p.Workspace(string(task.Workspace))
}

// askOutside has the ws that started this process's task answer the command line. It returns nil if this process is no
// task, if the project has workspaces that are within reach here, or if no answer comes. p is nil if the project
// can't be opened here, as under gVisor.
func (c *call) askOutside(p *workspace.Project) error {
	if workspace.Inside() == "" || os.Getenv(askedVariable) != "" {
		return nil
	}
	if p != nil {
		if names, _ := p.Names(context.Background()); len(names) > 0 {
			return nil
		}
	}
	at := slices.Index(c.typed, c.command.name)
	args := slices.Concat([]string{c.command.name}, c.typed[:at], c.typed[at+1:])
	hasColors := slices.Contains([]string{"status", "review", "diff"}, c.command.name)
	if hasColors && isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" {
		args = slices.Insert(args, 1, "--color=always")
	}
	dir, _ := os.Getwd() // then there is no answer
	answer, isAnswered := workspace.Ask(workspace.Question{Args: args, Dir: dir})
	if !isAnswered {
		return nil
	}
	c.progress.clear()
	_, _ = os.Stdout.Write(answer.Stdout) // the reader may have seen enough
	_, _ = os.Stderr.Write(answer.Stderr)
	return exitStatus(answer.ExitCode)
}

// outsideSandbox is inProject for a command that acts, and that would only seem to in a sandbox or a mount.
func outsideSandbox(action func(*call, *workspace.Project) error) func(*call) error {
	return inProject(func(c *call, p *workspace.Project) error {
		w, err := p.Workspace("default")
		if err == nil {
			err = w.CheckKnown(context.Background())
		}
		if err != nil {
			return err
		}
		return action(c, p)
	})
}

// explainInside replaces the error for a working directory that can't be opened as a project, if this process is a
// task. Under gVisor none can, since gVisor lacks a system call that ws opens files with.
func (c *call) explainInside(err error) error {
	if err == nil || workspace.Inside() == "" || c.flags.IsSet("project") || c.flags.IsSet("C") {
		return err
	}
	cause := fmt.Errorf("this is inside the sandbox of workspace %q, where no project opens", workspace.Inside())
	return workspace.NewError(workspace.ErrUsage, cause, "run that in another terminal")
}

// omitHidden takes the files that a task's sandbox hides out of a review for that task. The review has none of their
// content by then, but their names are hidden too.
func (c *call) omitHidden(r *review.Review) {
	if c.conceal == nil {
		return
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f review.Finding) bool {
		return slices.ContainsFunc(r.Changes, func(change *review.Change) bool {
			return change.Hidden && (f.Path == change.Path || f.Path == r.Name(change.Path))
		})
	})
	all := len(r.Changes)
	r.Changes = slices.DeleteFunc(r.Changes, func(change *review.Change) bool { return change.Hidden })
	if hidden := all - len(r.Changes); hidden > 0 {
		c.say("not shown: %s to what this sandbox hides", text.Count(hidden, "change"))
	}
}

// stepsOf returns the steps that the command lists.
func (c *call) stepsOf(w *workspace.Workspace) ([]workspace.Step, error) {
	if c.conceal != nil {
		return w.LogFor(context.Background(), *c.conceal)
	}
	return w.Log(context.Background())
}
