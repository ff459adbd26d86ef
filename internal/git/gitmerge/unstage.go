package gitmerge

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Unstaged returns a workspace's entries with some paths taken out of what the task has staged, as by git reset. What
// the task has committed stays staged, since the index would otherwise revert the commit.
func Unstaged(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, isDropped func(path string) bool,
) ([]overlay.Entry, error) {
	entries = slices.Clone(entries)
	for i := range entries {
		e := &entries[i]
		dir := fsx.Parent(e.Path)
		isNew := !e.Before.Mode.Exists() && fsx.Base(dir) == ".git" // of a repository that the task has made
		if !e.IsGitPart() && !isNew || fsx.Base(e.Path) != "index" || e.Unchanged() || !e.After.Mode.IsRegular() {
			continue
		}
		own := r
		if !e.IsGitPart() {
			own = gitrepo.Repo{Layout: gitdir.Layout{Top: fsx.Parent(dir), Dir: dir, Common: dir}}
		} else if dir != r.Dir {
			own = checkoutOf(r, dir+"/HEAD")
		}
		base, baseErr := IndexOf(e.Before)
		staged, stagedErr := IndexOf(e.After)
		if baseErr != nil || stagedErr != nil {
			continue // that is a conflict
		}
		names := slices.DeleteFunc(index.Differences(base, staged), func(name string) bool {
			return !isDropped(own.Top + "/" + name)
		})
		head := MovedHEAD(own, entries)
		isRef := func(e overlay.Entry) bool { return e.After.Mode.IsRegular() }
		hasCommits := slices.ContainsFunc(overlay.Beneath(entries, own.Common+"/refs"), isRef)
		if len(names) == 0 || head == nil && (own.Dir != r.Dir || !e.IsGitPart()) && hasCommits {
			continue // only the project's own HEAD says what was committed; the finding "dropped" covers the others
		}
		if head != nil {
			h := newHistory(ctx, r, own.Common, entries)
			// The user may have pruned one of the commits. The merge then makes a conflict of HEAD.
			committed, _ := h.compare(HEADOf(head.Before).Commit, HEADOf(head.After).Commit)
			h.close()
			base = base.Replacing(committed.to, committed.names)
		}
		// The entries get no stat data, so git reads the files again.
		e.After = overlay.WithData(e.After.Mode, staged.With(base, names, 0).Encode())
	}
	return entries, ctx.Err()
}
