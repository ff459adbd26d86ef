//go:build linux

package pending

import (
	"bytes"
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/text"
)

// replayScript replays one branch. Git runs on the task's configuration there, so it runs as a task.
//
//go:embed replay.sh
var replayScript string

// The script's exit statuses, beside 0 and those of a git that failed.
const (
	replayInProgress  = 3
	replayRewritten   = 4
	replayUncommitted = 5
	replayStashed     = 7
)

// replay puts the task's commits on top of the user's, on each branch that both have moved.
func (done *Synced) replay(ctx context.Context, w project.Workspace, sandbox session.Overrides) error {
	diverged, err := divergedBranches(ctx, w, &sandbox)
	if err != nil {
		return err
	}
	for _, d := range diverged {
		branch := strings.TrimPrefix(d.Branch, "refs/heads/")
		if strings.HasPrefix(branch, "-") {
			continue // git would take it for an option; it stays a conflict
		}
		result, output, err := replayBranch(ctx, w, sandbox, []string{branch, d.Base, d.Mine})
		if err != nil {
			return err
		}
		done.Step = max(done.Step, result.Step)
		if result.ExitCode != 0 {
			done.Conflicts = append(done.Conflicts, d.Branch)
			return replayError(w, branch, result.ExitCode, output)
		}
		done.Replayed = append(done.Replayed, branch)
	}
	return nil
}

// replayBranch runs the script. A run that fails is dropped whole.
func replayBranch(
	ctx context.Context, w project.Workspace, sandbox session.Overrides, args []string,
) (result *session.Result, said string, err error) {
	var output bytes.Buffer
	result, err = session.Run(ctx, w, session.Command{
		Argv:       slices.Concat([]string{"/bin/sh", "-c", replayScript, "sh"}, args),
		Label:      []string{"ws", "sync"},
		Dir:        w.Project.Root,
		Stdout:     &output,
		Stderr:     &output,
		Sandbox:    sandbox,
		Quiet:      true,
		NoFollow:   true,
		Still:      true,
		AnySandbox: w.WhileRunning,
		IsVoid:     func(status int) bool { return status != 0 && status != replayInProgress },
	})
	return result, output.String(), err
}

// divergedBranches returns those to replay, and tightens the sandbox for that.
func divergedBranches(
	ctx context.Context,
	w project.Workspace,
	sandbox *session.Overrides,
) (diverged []gitview.Diverged, _ error) {
	err := session.AtRest(ctx, w, func(h *store.Head) error {
		entries, err := w.Project.Store.Layers.Fold(h.Layers())
		if err != nil {
			return err
		}
		diverged, err = gitmerge.Diverged(ctx, w.Project.Repo(), entries)
		if err != nil || len(diverged) == 0 {
			return err
		}
		steps, err := w.Project.Store.Steps(ctx, h)
		for _, step := range steps { // format 1 says it only there
			h.Strictest.Profile = policy.Stricter(h.Strictest.Profile, step.Command.Profile)
		}
		tighten(sandbox, h)
		return err
	})
	return diverged, err
}

// tighten makes a sandbox at least as strict as any that the workspace has had, and takes its network away.
// A task can have git run what it likes, and must gain nothing by that.
func tighten(sandbox *session.Overrides, h *store.Head) {
	sandbox.Net = policy.NetNone
	sandbox.AllowHost = nil
	sandbox.Image = policy.NoImage // it may have no git
	if h.Strictest.GVisor {
		sandbox.Runtime = policy.GVisor
	}
	sandbox.Hide = slices.Concat(sandbox.Hide, text.Convert[string](h.Strictest.Hide))
	sandbox.AtLeast = policy.Stricter(sandbox.AtLeast, h.Strictest.Profile)
	if sandbox.Profile != "" {
		sandbox.Profile = policy.Stricter(sandbox.Profile, h.Strictest.Profile)
	}
}

func replayError(w project.Workspace, branch string, status int, output string) error {
	onBranch := "the task's commits on " + text.Path(branch)
	export := "keep both lines with: ws export" + w.Flag() + " --branch NAME"
	switch status {
	case replayInProgress:
		return fault.New(fault.Conflict, "%s collide with yours; a rebase is in progress in the workspace", onBranch).
			Next("in ws shell%s, git status says how to go on with it, or how to give up", w.Flag())
	case replayRewritten:
		return fault.New(fault.Conflict, "%s can't be replayed: a commit that both of you had was amended or dropped",
			onBranch).
			Next("merge or rebase by hand in ws shell%s, or %s", w.Flag(), export)
	case replayUncommitted:
		return fault.New(fault.Conflict, "%s were not replayed: uncommitted changes are in the way", onBranch).
			Next("commit or stash them, yours in the project and the task's in ws shell%s, and sync again", w.Flag())
	case replayStashed:
		return fault.New(fault.Conflict, "%s were not replayed, and git could not put things back", onBranch).
			Next("see git status in ws shell%s; any uncommitted changes are in git stash list there", w.Flag())
	}
	const mostOutput = 500
	said := strings.TrimSpace(output[max(len(output)-mostOutput, 0):])
	return fault.New(fault.Conflict, "git could not replay %s: %s", onBranch, text.Line(said)).
		Next("remove the cause in the workspace and sync again, or %s", export)
}
