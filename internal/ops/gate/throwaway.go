package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// throwaway is a temporary workspace in which checks run. Only its tool caches outlast it.
type throwaway struct {
	workspace project.Workspace
	changes   *review.Review // what is being judged
	spare     *session.Spare // for the first command; it may be nil
	release   func()         // frees the workspace's name for the next gate
	replaced  overlay.Stack  // the layers that takeBack has dropped; earlier entries may still point into them
}

// newThrowaway returns a workspace that shows the project with entries laid over it.
func newThrowaway(
	ctx context.Context, p *project.Project, use store.SlotUse, entries []overlay.Entry, changes *review.Review,
) (*throwaway, error) {
	name, release, err := p.Store.Slot(use)
	if err != nil {
		return nil, err
	}
	w := project.Workspace{Project: p, Name: name}
	// The sandbox of a gate that was just killed may not have ended yet.
	err = control.WhenAtRest(ctx, w, func(*store.Head) error {
		stack, err := p.Store.Layers.Build(nil, entries)
		if err != nil {
			return err
		}
		return p.Store.Record(ctx, store.Set{Workspace: name, Head: &store.Head{Stack: stack, Boot: p.Store.Boot()}})
	})
	if err != nil {
		release()
		return nil, err
	}
	return &throwaway{workspace: w, changes: changes, release: release}, nil
}

func (t *throwaway) run(ctx context.Context, cmd session.Command) (*session.Result, error) {
	cmd.Spare = t.spare
	return session.Run(ctx, t.workspace, cmd)
}

// close deletes the workspace. Errors are ignored, since the next collection deletes whatever is left.
func (t *throwaway) close() {
	defer t.release()
	ctx, s := context.Background(), t.workspace.Project.Store
	_ = control.AtRest(ctx, t.workspace, func(h *store.Head) error {
		if err := s.Record(ctx, store.Set{Workspace: t.workspace.Name}); err != nil {
			return err
		}
		for _, layer := range slices.Concat(h.Layers(), t.replaced) {
			_ = fsx.RemoveAll(fsx.Disk, s.Layers.Path(layer.ID))
		}
		return t.workspace.Folder().DeleteTmp()
	})
}

// entries returns the workspace's changes to the real project.
func (t *throwaway) entries(ctx context.Context) ([]overlay.Entry, error) {
	h, _, err := control.Current(ctx, t.workspace)
	if err != nil {
		return nil, err
	}
	return t.workspace.Project.Store.Layers.Fold(h.Layers())
}

// takeBack resets the project's files in the workspace to the entries earlier, with fixes on top. Git's state and
// ignored files stay as they are. It returns the paths whose changes it drops.
func (t *throwaway) takeBack(ctx context.Context, earlier, fixes []overlay.Entry) (dropped []string, _ error) {
	p := t.workspace.Project
	repo := p.Repo()
	wanted := overlay.Compose(earlier, fixes)
	err := control.WhenAtRest(ctx, t.workspace, func(h *store.Head) error {
		entries, err := p.Store.Layers.Fold(h.Layers())
		if err != nil {
			return err
		}
		var candidates []gitrepo.Candidate
		for _, e := range entries {
			was := cmp.Or(overlay.Find(wanted, e.Path), &overlay.Entry{After: e.Before}).After
			isOfProject := fsx.Beneath(e.Path, p.Root) && !e.IsGitPart() && repo.Owner(e.Path, true) == ""
			isNewDir := e.After.Mode.IsDir() && !was.Mode.Exists()
			if isOfProject && !isNewDir && !e.After.Same(was) {
				candidates = append(candidates, gitrepo.Candidate{Path: e.Path, IsDir: was.Mode.IsDir()})
			}
		}
		isStray := map[string]bool{}
		for i, top := range repo.Ignored(ctx, candidates) {
			if top == "" {
				isStray[candidates[i].Path] = true
				dropped = append(dropped, candidates[i].Path)
			}
		}
		if len(dropped) == 0 {
			return nil
		}
		entries = slices.DeleteFunc(entries, func(e overlay.Entry) bool { return isStray[e.Path] })
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(e overlay.Entry) bool { return !isStray[e.Path] })
		stack, err := p.Store.Layers.Cover(nil, overlay.Compose(entries, wanted))
		if err != nil {
			return err
		}
		t.replaced = append(t.replaced, h.Stack...)
		return p.Store.Record(ctx, store.Set{Workspace: t.workspace.Name, Head: h.With(stack)})
	})
	return dropped, err
}
