package catchup

import (
	"context"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/overlay"
)

// isWorkingFile reports whether an entry is a file of the project outside git's directory. A workspace that stands
// still does not merge such files with the user's.
func (r Request) isWorkingFile(e overlay.Entry) bool {
	return fsx.Beneath(e.Path, r.Options.Root) && r.Repo.Owner(e.Path, true) == ""
}

// chooseGround sets result.Ground. A still workspace that is back on the user's branch, with nothing of its own in git,
// follows the project again, and result.Stack then gets one more layer. outlined is the outline of result.Stack.
func (r Request) chooseGround(ctx context.Context, outlined []overlay.Entry, result *Result) error {
	if gitmerge.WhyStill(r.Repo, outlined) == "" {
		if !r.Ground.IsStill() {
			result.Ground = r.Ground
		}
		return nil
	}
	result.Ground = r.Ground
	if r.Ground.IsStill() && (r.IsBranch || !gitmerge.MayHaveRejoined(r.Repo, outlined, result.Frozen.Head)) {
		return nil
	}
	entries, err := r.Layers.Fold(result.Stack)
	if err != nil {
		return err
	}
	// If the commits can't be compared, the workspace stays as it is, and a review says why.
	advance, _ := gitmerge.FindBaseUpdate(ctx, r.Repo, entries, r.Ground.Files(r.Layers))
	layer := overlay.Compose(advance.Entries, advance.Rejoining(r.Repo))
	if advance.MayFollow && !r.KeepsGit && gitmerge.WhyStill(r.Repo, overlay.Compose(entries, layer)) == "" {
		result.Ground = ground.Ground{}
		result.Stack, err = r.Layers.Cover(result.Stack, layer)
		return err
	}
	if !r.Ground.IsStill() {
		result.Ground, err = r.guessGround(ctx, entries, advance.Apart)
	}
	return err
}

// guessGround makes a ground for a still workspace that has none recorded, because it comes from an artifact or from an
// older ws. The ground gets the user's files, except for the paths in apart, which the user's later commits have
// changed.
func (r Request) guessGround(
	ctx context.Context, entries []overlay.Entry, apart map[string]bool,
) (ground.Ground, error) {
	committed, err := gitmerge.WithStagedFiles(ctx, r.Repo, entries)
	if err != nil {
		committed = nil // the commits can't be read, which a review reports
	}
	copier := ground.NewCopier(r.Layers)
	defer copier.Close()
	return r.Source().Record(ctx, gitmerge.Checkouts(r.Repo, entries), nil, func(path string) overlay.Version {
		if !apart[path] {
			return copier.Held(path)
		}
		if e := overlay.Find(committed, path); e != nil && overlay.Find(entries, path) == nil {
			return e.After // an edit of the user's that the task has committed
		}
		return overlay.Version{Unknown: true}
	})
}
