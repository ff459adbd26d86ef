package catchup

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
)

// freeze returns a result that has the user's git state, and nothing else yet. As long as that state is unchanged, the
// view keeps git's files as the task's git last wrote them: their stat data is fresh, and nothing needs to be written
// again.
func (r Request) freeze(ctx context.Context, entries []overlay.Entry) (result Result, err error) {
	result.Git = r.Git
	if r.KeepsGit {
		return result, nil
	}
	r.Freezer.Others = r.WithClones(gitmerge.Repositories(r.Repo, entries))
	result.Frozen, err = r.Freezer.Freeze(ctx)
	if result.Frozen.Layer != r.Git.Frozen {
		result.Git = gitdir.Stored{Frozen: result.Frozen.Layer, Others: r.Freezer.Others}
	}
	return result, err
}

// WithClones returns some git directories together with r.Clones, as a value for gitdir.Freezer.Others.
func (r Request) WithClones(dirs []string) []text.Raw {
	dirs = slices.Concat(dirs, r.Clones)
	slices.Sort(dirs)
	return text.Convert[text.Raw](slices.Compact(dirs))
}

// completed returns result.Git with the real objects that the workspace's entries need, and that a censor has left out.
func (r Request) completed(ctx context.Context, result Result, entries []overlay.Entry) (gitdir.Stored, error) {
	if r.Freezer.Censor == nil || r.KeepsGit {
		return result.Git, nil
	}
	return r.Freezer.Censor.Complete(ctx, result.Git, result.Stack, gitmerge.RepositoriesWithParts(r.Repo, entries))
}

// catchUp merges entries with the real files, and returns the entries of the catch-up. It sets result.Conflicts and
// result.Git.
func (r Request) catchUp(
	ctx context.Context, entries []overlay.Entry, hidden func(path string) bool, result *Result,
) ([]overlay.Entry, error) {
	frozen, err := result.Git.FrozenFiles(r.Layers)
	if err != nil {
		return nil, err
	}
	changed, err := r.Layers.Files(gitdir.Stored{Changed: result.Git.Changed}.Layers())
	if err != nil {
		return nil, err
	}
	state := gitmerge.View{Frozen: frozen, Shown: overlay.Compose(frozen, changed)}
	merged, err := plan.CatchUp(ctx, entries, r.Options, state, hidden)
	result.Conflicts = merged.Conflicts
	if err == nil && !r.KeepsGit {
		result.Git, err = result.Git.With(r.Layers, overlay.NewID(), merged.Git)
	}
	return merged.Layer, err
}

// AsItIs is Make for a check's workspace, which is to show exactly what the check judges. It merges nothing.
func AsItIs(ctx context.Context, r Request) (Result, error) {
	stack, err := r.Layers.Tidy(r.Stack)
	if err != nil {
		return Result{}, err
	}
	entries, err := r.Layers.Fold(stack)
	if err != nil {
		return Result{}, err
	}
	result, err := r.freeze(ctx, entries)
	result.Stack = stack
	if err != nil || !slices.ContainsFunc(entries, func(e overlay.Entry) bool { return e.IsGitPart() }) {
		return result, err
	}
	frozen, err := result.Git.FrozenFiles(r.Layers)
	if err != nil {
		return Result{}, err
	}
	changes, err := gitmerge.ShowAsItIs(r.Repo, entries, frozen)
	if err == nil {
		result.Git, err = result.Git.With(r.Layers, overlay.NewID(), changes)
	}
	if err == nil {
		result.Git, err = r.completed(ctx, result, entries)
	}
	return result, err
}
