package gate

import (
	"context"
	"fmt"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
)

// findBase returns the commit or tree that the index is compared with. It returns "" for HEAD.
func findBase(ctx context.Context, repo gitrepo.Repo, o Options) (string, error) {
	if o.All {
		return repo.EmptyTree(ctx)
	}
	if o.From == "" {
		return "", nil
	}
	_, err := repo.Git().Line(ctx, "rev-parse", "--verify", "--end-of-options", o.From+"^{commit}")
	if err != nil {
		return "", fault.New(fault.Usage, "--from: %q is not a commit here", o.From).
			Next("fetch it first; a shallow clone needs more depth")
	}
	base, err := repo.MergeBase(ctx, o.From)
	if err != nil {
		return "", fault.New(fault.Usage, "--from: %q and HEAD have no commit in common", o.From).
			Next("if the clone is shallow: git fetch --unshallow")
	}
	return base, nil
}

// detachAtBase is a script that has the effect of git reset --soft $1, but moves no branch. $1 may be a tree.
const detachAtBase = `
export GIT_AUTHOR_NAME=ws GIT_AUTHOR_EMAIL= GIT_COMMITTER_NAME=ws GIT_COMMITTER_EMAIL=
base=$1
if [ "$(git cat-file -t "$base")" = tree ]; then base=$(git commit-tree -m 'Before the changes' "$base"); fi
if git rev-parse -q --verify HEAD >/dev/null; then git -c core.hooksPath=/dev/null update-ref ORIG_HEAD HEAD; fi
git -c core.hooksPath=/dev/null update-ref --no-deref HEAD "$base"`

// showAsStaged makes the commits since g.base look like staged changes to git in the sandbox. Otherwise, in CI, a tool
// that asks git for the staged files would find nothing to check.
func (g *gate) showAsStaged(ctx context.Context) error {
	if g.base == "" {
		return nil
	}
	var problem strings.Builder
	ran, err := g.box.run(ctx, session.Command{
		Argv:    []string{"/bin/sh", "-ec", detachAtBase, "ws", g.base},
		Label:   []string{"git", "reset", "--soft", g.base},
		Dir:     g.project.Root,
		Stderr:  &problem,
		Sandbox: g.suite.confinement.of(policy.Check{}),
	})
	if err == nil && ran.ExitCode != 0 {
		err = fmt.Errorf("git can't show the checks what has changed: %s%s", problem.String(), explainFailure(ran))
	}
	return err
}
