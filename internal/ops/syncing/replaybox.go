package syncing

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// replayBox is a throwaway copy of a workspace, in which git replays commits. Git reads the task's configuration there,
// so git runs in a sandbox, as a task does. The workspace itself is not touched, so a task that is running in it loses
// no edit.
type replayBox struct {
	workspace project.Workspace
	sandbox   session.Overrides

	head    *store.Head // after the last command
	entries []overlay.Entry
}

// errCollided means that git has stopped at a commit with conflicts, and is waiting for them to be settled.
var errCollided = errors.New("the commits collide")

// gitFailure is the error for a git command that failed. It holds the end of the command's output.
type gitFailure string

func (f gitFailure) Error() string { return string(f) }

// inSandbox calls do with a new replayBox, and closes the box's workspace afterwards. The box's layers remain readable
// for as long as the caller keeps layers from being collected.
func (s *syncing) inSandbox(ctx context.Context, r gitmerge.Replay, do func(*replayBox) error) error {
	p := s.workspace.Project
	steps, err := p.Store.Steps(ctx, s.head)
	if err != nil {
		return err
	}
	copied := &store.Head{Stack: s.head.Stack, Ground: s.head.Ground, Boot: s.head.Boot, Strictest: s.head.Strictest}
	copied.Branch = s.head.Branch
	for _, step := range steps { // format 1 records the profile only in the steps
		copied.Strictest.Profile = policy.Stricter(copied.Strictest.Profile, step.Command.Profile)
	}
	name, release, err := p.Store.Slot(store.ForReplay)
	if err != nil {
		return err
	}
	defer release()
	b := &replayBox{workspace: project.Workspace{Project: p, Name: name}, sandbox: s.sandbox}
	tighten(&b.sandbox, copied)
	// The sandbox of a sync that was just killed may not have ended yet.
	err = control.WhenAtRest(ctx, b.workspace, func(*store.Head) error {
		return p.Store.Record(ctx, store.Set{Workspace: name, Head: copied})
	})
	if err != nil {
		return err
	}
	defer p.Store.Record(context.WithoutCancel(ctx), store.Set{Workspace: name}) // or else the collector closes it
	if b.git(ctx, "var", "GIT_COMMITTER_IDENT") != nil {
		for _, who := range []string{"GIT_COMMITTER_", "GIT_AUTHOR_"} {
			b.sandbox.Env = append(slices.Clip(b.sandbox.Env), who+"NAME="+r.Committer[0], who+"EMAIL="+r.Committer[1])
		}
	}
	return do(b)
}

// git runs one git command in the sandbox, without hooks or an editor, and then reads b.head and b.entries again.
func (b *replayBox) git(ctx context.Context, args ...string) error {
	var output bytes.Buffer
	result, err := session.Run(ctx, b.workspace, session.Command{
		Argv:          slices.Concat([]string{"git", "-c", "core.hooksPath=/dev/null", "-c", "core.editor=true"}, args),
		Dir:           b.workspace.Project.Root,
		Stdout:        &output,
		Stderr:        &output,
		Sandbox:       b.sandbox,
		Quiet:         true,
		AvoidSnapshot: true,
	})
	if err == nil {
		b.head, _, err = control.Current(ctx, b.workspace)
	}
	if err == nil {
		b.entries, err = control.Entries(b.workspace, b.head)
	}
	if err != nil || result.ExitCode == 0 {
		return err
	}
	const mostOutput = 500
	return gitFailure(bytes.TrimSpace(output.Bytes()[max(output.Len()-mostOutput, 0):]))
}

// replay rebases the commits of the box's HEAD onto the user's, or merges the two if r.IsMerge is set.
func (b *replayBox) replay(ctx context.Context, r gitmerge.Replay, flags ...string) error {
	args := append([]string{"-c", "rebase.updateRefs=false", "rebase", "-q"}, flags...)
	args = append(args, "--onto", r.Mine, r.Base)
	if r.IsMerge {
		message := "Merge your commits into " + pending.ShortName(r.Branch)
		args = slices.Concat([]string{"merge", "-q", "--ff", "-m", message}, flags, []string{r.Mine})
	}
	err := b.git(ctx, args...)
	if _, isOfGit := errors.AsType[gitFailure](err); !isOfGit {
		return err
	}
	staged, _ := gitmerge.WorkspaceIndex(b.workspace.Project.Repo(), b.entries) // on an error, this is no collision
	if slices.ContainsFunc(staged.Entries, index.Entry.IsUnmerged) {
		return errCollided
	}
	return err
}

// stageObstacles stages the files that are untracked in the workspace, and that the user has committed since. Git would
// refuse to overwrite an untracked file, but it carries a staged file along.
func (b *replayBox) stageObstacles(ctx context.Context, r gitmerge.Replay) error {
	repo := b.workspace.Project.Repo()
	added, err := r.UsersNewFiles(ctx, repo, b.entries)
	staged, indexErr := gitmerge.WorkspaceIndex(repo, b.entries)
	if err := cmp.Or(err, indexErr); err != nil {
		return err
	}
	const mostNamed = 500
	for names := range slices.Chunk(slices.DeleteFunc(added, staged.Holds), mostNamed) {
		args := []string{"-C", repo.Top, "update-index", "--add", "--remove", "--"}
		if err := b.git(ctx, append(args, names...)...); err != nil {
			return err
		}
	}
	return nil
}
