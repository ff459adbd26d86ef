package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// CaughtUp is what shows a task the result of applying a workspace.
type CaughtUp struct {
	// Layer goes over the workspace's entries. Most are Rebased, from the real file to the merged one.
	Layer []overlay.Entry
	// Git is the changes to the files that hold git's state in the view.
	Git []overlay.Entry
	// Conflicts are the paths that stay the workspace's.
	Conflicts []string
}

// CatchUp merges entries with the real files, and with the frozen state of git. Hidden paths are left alone.
func CatchUp(
	ctx context.Context, entries []overlay.Entry, o Options, state gitmerge.View, hidden func(path string) bool,
) (result CaughtUp, _ error) {
	p, err := runPlanner(ctx, entries, o, &state)
	if err != nil {
		return result, err
	}
	git := p.plan.GitState
	v := viewer{
		planner: p,
		stored:  entries,
		hidden:  hidden,
		layer:   map[string]overlay.Entry{},
	}
	if err := v.addMerged(); err != nil {
		return result, err
	}
	for _, e := range git.Restated {
		v.add(e)
	}
	for _, c := range p.plan.Conflicts() {
		result.Conflicts = append(result.Conflicts, c.Path)
	}
	result.Layer = v.tree()
	result.Git = git.Storage
	return result, nil
}

// viewer turns a merge into a layer.
type viewer struct {
	*planner
	stored []overlay.Entry // the workspace's
	hidden func(path string) bool
	layer  map[string]overlay.Entry
}

func (v viewer) add(e overlay.Entry) {
	if v.tied[e.Path] {
		e.Flags |= overlay.Tied
	}
	if !v.hidden(e.Path) || e.Flags&overlay.Virtual != 0 {
		v.layer[e.Path] = e
	}
}

// addMerged adds an entry wherever the workspace's no longer leads from the real file to the merged one.
func (v viewer) addMerged() error {
	for _, move := range v.moves {
		if v.hidden(move[0]) || v.hidden(move[1]) { // no merge may carry a hidden file's content to another name
			v.changes[move[0]] = &Change{Conflict: "hidden"}
			v.changes[move[1]] = v.changes[move[0]]
		}
	}
	for i := range v.stored {
		e := &v.stored[i]
		if e.Flags&(overlay.Virtual|overlay.Hidden|overlay.Torn) != 0 || v.keeps(e.Path) {
			continue
		}
		c := v.changes[e.Path]
		if c == nil {
			real, _, err := overlay.Real(e.Path, e.Before)
			if err != nil {
				return err
			}
			c = &Change{Old: real, New: real}
		}
		isCurrent := c.Old.Same(e.Before) && c.New.Same(e.After)
		if isCurrent || !canBeShown(c.New) || v.keeps(overlay.DatabaseOf(v.stored, e.Path)) {
			continue
		}
		v.add(c.asRebased(e.Path))
	}
	for path, c := range v.changes {
		if overlay.Find(v.stored, path) == nil && !v.keeps(path) && canBeShown(c.New) && !c.Old.Same(c.New) {
			v.tied[path] = v.tied[path] || v.plan.GitState.IsAdded(path) // the index needs it
			v.add(c.asRebased(path))
		}
	}
	return nil
}

// asRebased returns the entry that leads from the real file to the merged one. It holds the real content that was
// merged: the user may save again before a layer has stored that, and a base without content can only be a conflict.
func (c *Change) asRebased(path string) overlay.Entry {
	e := overlay.Entry{Path: path, Before: c.Old, After: c.New, Flags: overlay.Rebased}
	if c.oldText != nil {
		e.Before.Source = fsx.InMemory(c.oldText)
	}
	return e
}

func canBeShown(v overlay.Version) bool {
	return !v.Mode.Exists() || v.Mode.IsRegular() || v.Mode.IsDir() || v.Mode.IsLink()
}

// keeps reports whether a path stays as the workspace has it.
func (v viewer) keeps(path string) bool {
	git := v.plan.GitState
	if git.IsHeld(path) {
		return true
	}
	if git.IsAdded(path) {
		return false
	}
	for conflict := range git.Conflicts {
		if fsx.Within(path, conflict) {
			return true
		}
	}
	return v.changes[path] != nil && v.changes[path].Conflict != ""
}

// tree returns the layer in order, with all that it takes for every file of the view to be in a directory.
func (v viewer) tree() []overlay.Entry {
	// What is kept needs its directories, though the real ones be gone.
	for i := range v.stored {
		e := &v.stored[i]
		if shown, replaced := v.layer[e.Path]; replaced {
			e = &shown
		}
		if !e.After.Mode.Exists() || e.Flags&overlay.Virtual != 0 {
			continue
		}
		for dir := fsx.Parent(e.Path); dir != "/"; dir = fsx.Parent(dir) {
			if above, found := v.layer[dir]; found && !above.After.Mode.IsDir() {
				delete(v.layer, dir)
			}
		}
	}
	for _, path := range slices.SortedFunc(maps.Keys(v.layer), fsx.Compare) {
		e := v.layer[path]
		exists := e.After.Mode.Exists()
		if e.Flags&overlay.Virtual != 0 || v.hasDir(fsx.Parent(path), exists) {
			continue
		}
		// Without a directory, only the new base of a deletion is of any use.
		if exists || overlay.Find(v.stored, fsx.Parent(path)) == nil {
			delete(v.layer, path)
		}
	}
	layer := slices.Collect(maps.Values(v.layer))
	overlay.Sort(layer)
	return layer
}

// hasDir reports whether the view has a directory at a path, and gives one that it lacks
// an entry for. With needed, that may be one that is not real.
func (v viewer) hasDir(dir string, needed bool) bool {
	if e, found := v.layer[dir]; found {
		return e.After.Mode.IsDir()
	}
	if e := overlay.Find(v.stored, dir); e != nil {
		return e.After.Mode.IsDir()
	}
	repo := v.plan.Repo
	if !fsx.Within(dir, v.Root) && repo.Owner(dir, true) == "" {
		return true // it only leads to the directories that a task has
	}
	mode := fsx.Probe(dir).Mode
	if !mode.Exists() && needed {
		mode = fsx.Dir | 0o755
	}
	if !mode.IsDir() || !v.hasDir(fsx.Parent(dir), needed) {
		return false
	}
	shown := overlay.Version{Mode: mode, Source: fsx.Source{Rel: dir}}
	v.layer[dir] = overlay.Entry{Path: dir, Before: shown, After: shown}
	return true
}
