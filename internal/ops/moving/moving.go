// Package moving keeps a project's workspaces and undo data with the project when its path changes.
//
// # Invariants
//
//   - State is never used for another directory than the one that it was made for, unless the user adopts it.
//   - No state is deleted to make room: state that is in the way is moved to a path at which no project is.
//
// # Example
//
// The user renames ~/app to ~/old, and clones another repository to ~/app. In ~/app, Follow finds that the state is
// another directory's, and moves it aside to "~/app.replaced-TIME". Later, in ~/old, Follow finds no state, looks for
// state that names the directory's inode, and moves that to ~/old.
package moving

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

const replacedMark = ".replaced-"

// Follow makes sure that the state at a project's path is the project's own.
func Follow(ctx context.Context, p *project.Project) error {
	if err := p.Store.FinishMove(ctx); err != nil {
		return err
	}
	if p.Store.IsAnothers() {
		aside := p.At(p.Root + replacedMark + time.Now().UTC().Format("20060102T150405.000"))
		if err := move(ctx, p, aside, false); err != nil {
			return err
		}
		if state, _ := aside.Store.Current(ctx); len(state.Names()) > 0 {
			p.Notify(fmt.Sprintf("another directory was at %[1]s before, and its workspaces are set aside; "+
				"if this is the same project, ws adopt %[1]s takes them over", text.ShellWord(p.Root)))
		}
	}
	var err error
	if !p.Store.Known() {
		if old := p.Store.MovedFrom(); old != "" {
			err = move(ctx, p.At(old), p, true)
		}
	}
	if p.Store.Known() { // another command may have been first, and may not have finished
		return p.Store.FinishMove(ctx)
	}
	return err
}

// move seals any run whose ws has died, and then moves the state.
func move(ctx context.Context, from, to *project.Project, isSameProject bool) error {
	if err := from.Store.FinishMove(ctx); err != nil {
		return err
	}
	state, err := from.Store.Current(ctx)
	for _, name := range state.Names() {
		if w := (project.Workspace{Project: from, Name: name}); err == nil && state.Head(name).HasRun() {
			err = control.WithSettled(ctx, w, func(control.Settled) error { return nil })
		}
	}
	if err != nil {
		return err
	}
	return from.Store.MoveTo(ctx, to.Store, movedDirectory(ctx, from, to.Root), isSameProject)
}

// movedDirectory says which directory has moved, now that a project is at root. A linked worktree, or a part of a
// repository, has its git directory outside it. If that has moved along, then so has the directory that holds both.
func movedDirectory(ctx context.Context, p *project.Project, root string) overlay.Move {
	old, now := p.Root, root
	for _, gitDir := range gitDirectories(ctx, p) {
		from, to := old, now
		for !fsx.Within(gitDir, from) && fsx.Base(from) == fsx.Base(to) {
			from, to = fsx.Parent(from), fsx.Parent(to)
		}
		if from != "/" && to != "/" && fsx.Within(gitDir, from) && fsx.Probe(fsx.Moved(gitDir, from, to)).IsDir() {
			old, now = from, to
		}
	}
	return overlay.Move{From: text.Raw(old), To: text.Raw(now)}
}

// gitDirectories returns the git directories whose HEAD or index a workspace changes, or one that an undo could bring
// back. What can't be read is passed over, so that damage to one workspace doesn't hold the others back.
func gitDirectories(ctx context.Context, p *project.Project) (dirs []string) {
	state, _ := p.Store.Current(ctx)
	ops, _ := p.Store.Operations(ctx)
	var heads []*store.Head
	for _, name := range state.Names() {
		heads = append(heads, state.Head(name))
	}
	for _, op := range ops {
		heads = append(heads, op.Was)
	}
	for _, h := range heads {
		entries, _ := p.Store.Layers.Fold(h.Layers())
		for _, e := range entries {
			if name := fsx.Base(e.Path); e.IsGitPart() && (name == "HEAD" || name == "index") {
				dirs = append(dirs, fsx.Parent(e.Path))
			}
		}
	}
	return dirs
}

// Adopt gives a project the state of the project that was at the path old. It returns the names of the workspaces.
func Adopt(ctx context.Context, p *project.Project, old string) ([]string, error) {
	from := p.At(project.Resolve(p.Absolute(old)))
	if from.Root == p.Root || !from.Store.Known() {
		from = lastSetAside(from)
	}
	if from == nil {
		return nil, fault.New(fault.Usage, "ws has no other state for %s", text.Path(old)).
			Next("ws list --all shows each workspace's project")
	}
	if err := from.Store.FinishMove(ctx); err != nil {
		return nil, err
	}
	own, ownErr := p.Store.Current(ctx)
	ops, opsErr := p.Store.Operations(ctx)
	theirs, theirsErr := from.Store.Current(ctx)
	if err := cmp.Or(ownErr, opsErr, theirsErr, p.Store.Usable()); err != nil {
		return nil, err
	}
	if len(own.Names()) > 0 {
		return nil, fault.New(fault.Usage, "this project has workspaces of its own: %s", text.Some(own.Names(), 5)).
			Next("apply or discard those first")
	}
	for _, name := range theirs.Names() {
		if err := checkFits(ctx, p, from, name, theirs.Head(name)); err != nil {
			return nil, err
		}
	}
	var err error
	if len(ops) > 0 {
		err = move(ctx, p, p.At(p.Root+".before-adopt-"+overlay.NewID()), false)
	} else if p.Store.Known() {
		err = p.Store.Drop(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := move(ctx, from, p, true); err != nil {
		return nil, err
	}
	return theirs.Names(), keepCommits(ctx, p, &theirs)
}

// keepCommits gives a fresh clone the refs that keep the workspaces' commits from git gc.
func keepCommits(ctx context.Context, p *project.Project, state *store.State) error {
	return p.Store.KeepLayers(ctx, func() error {
		for _, name := range state.Names() {
			h := state.Head(name)
			branch := cmp.Or(h.Branch, &store.Branch{})
			for _, commit := range branch.Kept {
				// Only a rewind needs the older commits, which a clone may well lack.
				if pending.Keep(ctx, p, commit) != nil && commit == h.ExportTo(string(branch.Name)).Commit {
					p.Notify(fmt.Sprintf("workspace %q needs the commit %.12s of its last export; "+
						"fetch the branch %s", name, commit, text.Path(pending.ShortName(string(branch.Name)))))
				}
			}
		}
		return nil
	})
}

// lastSetAside returns the latest state that Follow has moved aside from a project's path; nil if there is none.
func lastSetAside(p *project.Project) (last *project.Project) {
	all, _ := p.All() // then none is found
	for _, other := range all {
		if strings.HasPrefix(other.Root, p.Root+replacedMark) && (last == nil || other.Root > last.Root) {
			last = other
		}
	}
	return last
}

// checkFits refuses a workspace that was made over another project than p. In a repository, p must have the commit that
// the workspace began on. Otherwise p must have one of the files that the workspace changes, if it changes any.
func checkFits(ctx context.Context, p, from *project.Project, name string, h *store.Head) error {
	refusal := fault.New(fault.Usage, "workspace %q of %s was made over another project", name, text.Path(from.Root))
	if commit := cmp.Or(cmp.Or(h.Branch, &store.Branch{}).Onto, h.Base.Commit); commit != "" {
		if _, err := p.Repo().Git().Line(ctx, "cat-file", "-e", commit); err != nil || p.Repo().Top == "" {
			return refusal.Next("if it is this one, fetch its commit %.12s first", commit)
		}
		return nil
	}
	entries, err := from.Store.Layers.Fold(h.Stack)
	entries = slices.DeleteFunc(overlay.Beneath(entries, from.Root), func(e overlay.Entry) bool {
		return !e.Before.Mode.IsRegular()
	})
	isHere := func(e overlay.Entry) bool { return fsx.Probe(fsx.Moved(e.Path, from.Root, p.Root)).Exists() }
	if err == nil && len(entries) > 0 && !slices.ContainsFunc(entries, isHere) {
		return refusal.Next("run ws adopt in the copy of that project")
	}
	return err
}
