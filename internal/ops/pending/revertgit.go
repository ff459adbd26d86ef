package pending

import (
	"cmp"
	"context"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A revert changes files and what is staged. It never rewrites commits or moves refs, since later steps may build on
// those.

// filesOfStep returns the step's changes without those to git's state and objects. It refuses a step that has changed
// more of that state than an index. A repository that the step has made counts as plain files, and so goes as a whole.
func (r *reverting) filesOfStep() (files []overlay.Entry, _ error) {
	repo := r.workspace.Project.Repo()
	isThere := func(path string) bool { return overlay.Find(r.then, path) != nil || gitdir.IsReal(path) }
	for _, e := range r.own {
		if e.Unchanged() {
			continue
		}
		dir, name := repo.Split(e.Path, isThere)
		whole := overlay.Find(r.own, dir)
		comesOrGoes := whole != nil && whole.Before.Mode.IsDir() != whole.After.Mode.IsDir()
		switch kind := gitdir.KindOf(name); {
		case !e.IsGitPart() && (dir == "" || comesOrGoes || kind == gitdir.Plain):
			files = append(files, e)
		case kind == gitdir.State && involvesFile(&e):
			if err := r.checkPart(&e, name); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// checkPart refuses the revert if the step has changed a part of git's state that would have to go back too.
func (r *reverting) checkPart(e *overlay.Entry, name string) error {
	switch gitstate.KindOf(name) {
	case gitstate.IndexPart, gitstate.NotePart, gitstate.LogPart:
		return nil
	case gitstate.HEADPart:
		from, to := gitmerge.HEADOf(e.Before), gitmerge.HEADOf(e.After)
		if from.Branch == to.Branch && from.Commit != "" && to.Commit != "" && e.IsGitPart() {
			return r.refusal("moved HEAD, as a commit does").
				Next("git takes commits back: ws try%s git revert --no-edit %.12s..%.12s",
					r.workspace.Flag(), from.Commit, to.Commit)
		}
	}
	return r.refusal("changed git's " + text.Path(name))
}

// hasHEADMoved reports whether a later step has committed or switched.
func (r *reverting) hasHEADMoved() bool {
	repo := r.workspace.Project.Repo()
	then, now := gitmerge.MovedHEAD(repo, r.then), gitmerge.MovedHEAD(repo, r.now)
	return now != nil && (then == nil || !then.After.Same(now.After))
}

// withIndexes adds to the entries of a revert the changes of the indexes, so that an apply stages nothing of the step.
// An index that is as the step left it goes back. In any other, the step's files are unstaged.
func (r *reverting) withIndexes(ctx context.Context, entries []overlay.Entry) ([]overlay.Entry, error) {
	repo := r.workspace.Project.Repo()
	paths := map[string]bool{}
	for _, e := range entries {
		paths[e.Path] = true
	}
	if own := overlay.Find(r.own, repo.Dir+"/index"); own != nil {
		for _, name := range stagedBetween(own.Before, own.After) {
			paths[repo.Top+"/"+name] = true
		}
	}
	unstaged, err := gitmerge.Unstaged(ctx, repo, r.now, func(path string) bool { return paths[path] })
	if err != nil {
		return nil, err
	}
	var indexes []overlay.Entry
	for i, now := range r.now {
		if fsx.Base(now.Path) != "index" || repo.Owner(now.Path, false) == "" || paths[now.Path] {
			continue
		}
		next := unstaged[i].After
		then := overlay.Find(r.then, now.Path)
		if then != nil && len(stagedBetween(then.After, now.After)) == 0 && !r.hasHEADMoved() {
			next = cmp.Or(overlay.Find(r.own, now.Path), &overlay.Entry{Before: now.After}).Before
		}
		if len(stagedBetween(now.After, next)) > 0 {
			flags := now.Flags & overlay.GitPart
			indexes = append(indexes, overlay.Entry{Path: now.Path, Before: now.After, After: next, Flags: flags})
		}
	}
	return overlay.Compose(entries, indexes), nil
}

// stagedBetween returns the names at which two versions of an index differ. It returns none if either can't be read,
// which an apply reports.
func stagedBetween(a, b overlay.Version) []string {
	first, firstErr := gitmerge.IndexOf(a)
	second, secondErr := gitmerge.IndexOf(b)
	if firstErr != nil || secondErr != nil {
		return nil
	}
	return index.Differences(first, second)
}
