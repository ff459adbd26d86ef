//go:build unix

package gitmerge

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Unstaged returns a workspace's entries with some paths taken out of what the task has staged, as by git reset.
// What the task has committed stays staged, since the index would otherwise take the commit back.
func Unstaged(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, dropped map[string]bool,
) ([]overlay.Entry, error) {
	entries = slices.Clone(entries)
	for i := range entries {
		e := &entries[i]
		if !e.IsVirtual() || fsx.Base(e.Path) != "index" || e.Unchanged() {
			continue
		}
		own := r
		if fsx.Parent(e.Path) != r.Dir {
			own = checkoutOf(r, fsx.Parent(e.Path)+"/HEAD")
		}
		base, baseErr := IndexOf(e.Before)
		staged, stagedErr := IndexOf(e.After)
		if baseErr != nil || stagedErr != nil {
			continue // that is a conflict
		}
		names := slices.DeleteFunc(index.Differences(base, staged), func(name string) bool {
			return !dropped[own.Top+"/"+name]
		})
		head := MovedHead(own, entries)
		if len(names) == 0 || head == nil && own.Dir != r.Dir && len(overlay.Beneath(entries, own.Common+"/refs")) > 0 {
			continue // only the project's own HEAD says what was committed; the finding "dropped" covers the others
		}
		if head != nil {
			h := newHistory(ctx, r, own.Common, entries)
			committed, err := h.compare(HeadOf(head.Before).Commit, HeadOf(head.After).Commit)
			h.close()
			if err != nil {
				return nil, err
			}
			base = base.Replacing(committed.to, committed.names)
		}
		// The entries get no stat data, so git reads the files again.
		e.After = overlay.WithData(e.After.Mode, staged.With(base, names, 0).Encode())
	}
	return entries, nil
}
