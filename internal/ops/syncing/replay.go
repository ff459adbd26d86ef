package syncing

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// replay puts the task's commits on top of the user's, on each branch that both have moved. Each branch makes one step.
func (s *syncing) replay(ctx context.Context) (hasReplayed bool, _ error) {
	replays, err := s.replays(ctx)
	if err != nil {
		return false, err
	}
	for _, r := range replays {
		if err := s.replayOne(ctx, r); err != nil {
			s.done.Conflicts = append(s.done.Conflicts, r.Branch)
			return false, err
		}
		if branch := pending.ShortName(r.Branch); !slices.Contains(s.done.Replayed, branch) {
			s.done.Replayed = append(s.done.Replayed, branch)
		}
	}
	return len(replays) > 0, nil
}

func (s *syncing) replays(ctx context.Context) ([]gitmerge.Replay, error) {
	replays, err := gitmerge.Replays(ctx, s.repo, s.entries)
	// Git would take such a name for an option, so that branch stays a conflict.
	looksLikeFlag := func(r gitmerge.Replay) bool { return strings.HasPrefix(r.Branch, "refs/heads/-") }
	return slices.DeleteFunc(replays, looksLikeFlag), err
}

// hasReplays reports whether there are commits to replay. An error is left for replay to report.
func (s *syncing) hasReplays(ctx context.Context) bool {
	replays, err := s.replays(ctx)
	return err != nil || len(replays) > 0
}

func (s *syncing) replayOne(ctx context.Context, r gitmerge.Replay) error {
	flag := s.workspace.Flag()
	onBranch := "the task's commits on " + text.Path(pending.ShortName(r.Branch))
	export := "keep both histories with: ws export" + flag + " --branch NAME"
	const collision = "%s collide with yours; a rebase is in progress in the workspace"
	inProgress := fault.New(fault.Conflict, collision, onBranch).
		Next("in ws shell%s, git status says how to go on with it, or how to give up", flag)
	if gitmerge.Operation(s.repo, s.entries) != "" {
		return inProgress
	}
	if r.Unreadable != nil {
		return fault.New(fault.Conflict, "%s can't be replayed: %w", onBranch, r.Unreadable).
			Next("if your git gc has removed a commit of theirs, ws apply%s --prefer mine takes the files alone", flag)
	}
	if r.IsRewritten {
		return fault.New(fault.Conflict, "%s can't be replayed: a commit that both of you had was amended or dropped",
			onBranch).Next("merge or rebase by hand in ws shell%s, or %s", flag, export)
	}
	err := s.replayAside(ctx, r)
	if errors.Is(err, errCollided) {
		err = s.leaveInProgress(ctx, r)
	}
	if errors.Is(err, errCollided) {
		return inProgress
	}
	if failure, isOfGit := errors.AsType[gitFailure](err); isOfGit {
		return fault.New(fault.Conflict, "git could not replay %s: %s", onBranch, text.Line(string(failure))).
			Next("remove the cause in the workspace and sync again, or %s", export)
	}
	return err
}

// replayAside makes the new commits in a clean checkout, and carries the workspace's uncommitted work over to them.
func (s *syncing) replayAside(ctx context.Context, r gitmerge.Replay) error {
	var made []overlay.Entry
	err := s.inSandbox(ctx, r, func(b *replayBox) (err error) {
		err = b.git(ctx, "checkout", "-qf", "--detach", r.Tip, "--")
		if err == nil {
			err = b.git(ctx, "clean", "-qfd")
		}
		if err == nil {
			err = b.replay(ctx, r)
		}
		made = b.entries
		return err
	})
	if err != nil {
		return err
	}
	newHEAD := overlay.Find(made, s.repo.Dir+"/HEAD")
	if newHEAD == nil {
		return gitFailure("it left no commit")
	}
	objects := slices.DeleteFunc(slices.Clone(made), func(e overlay.Entry) bool {
		isObject := s.repo.KindAt(e.Path) == gitdir.Object && e.After.Mode.Exists()
		earlier := overlay.Find(s.entries, e.Path)
		return !isObject || earlier != nil && earlier.After.Mode.Exists()
	})
	old := s.head.Ground.Files(s.workspace.Project.Store.Layers)
	tip := gitmerge.HEADOf(newHEAD.After).Commit
	moved, err := gitmerge.Replayed(ctx, s.repo, overlay.Compose(s.entries, objects), old, r, tip)
	if err := cmp.Or(err, s.checkCarried(moved)); err != nil {
		return err
	}
	return s.record(ctx, overlay.Compose(objects, moved), s.head.Ground)
}

// leaveInProgress is called after the commits have collided in a clean checkout. It replays them again, on the
// workspace's files as they are, and records the unfinished rebase as a step for the user to complete.
func (s *syncing) leaveInProgress(ctx context.Context, r gitmerge.Replay) error {
	return s.inSandbox(ctx, r, func(b *replayBox) error {
		if !r.IsCheckedOut {
			if err := b.git(ctx, "checkout", "-q", pending.ShortName(r.Branch), "--"); err != nil {
				return err
			}
		}
		if err := b.stageObstacles(ctx, r); err != nil {
			return err
		}
		err := b.replay(ctx, r, "--autostash")
		if err != nil && !errors.Is(err, errCollided) {
			return err
		}
		next := s.head.With(b.head.Stack)
		next.Ground = b.head.Ground.Lasting()
		return cmp.Or(s.recordHead(ctx, next, b.head.Stack[len(b.head.Stack)-1]), err)
	})
}

// tighten makes a sandbox at least as strict as any that the workspace has had, and takes its network away. A task can
// configure git to run any program, and must gain nothing by doing so.
func tighten(sandbox *session.Overrides, h *store.Head) {
	sandbox.Net = policy.NetNone
	sandbox.AllowHost = nil
	sandbox.Image = policy.NoImage // the task's image may have no git
	if h.Strictest.GVisor {
		sandbox.Runtime = policy.GVisor
	}
	sandbox.Hide = slices.Concat(sandbox.Hide, text.Convert[string](h.Strictest.Hide))
	sandbox.AtLeast = policy.Stricter(sandbox.AtLeast, h.Strictest.Profile)
	if sandbox.Profile != "" {
		sandbox.Profile = policy.Stricter(sandbox.Profile, h.Strictest.Profile)
	}
}
