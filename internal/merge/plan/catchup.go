package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// CaughtUp is the result of CatchUp: what to put over a workspace's layers so that a task sees what an apply would
// give.
type CaughtUp struct {
	// Layer goes over the workspace's entries. Most of its entries are Rebased, and lead from the real file to the
	// merged file.
	Layer []overlay.Entry
	// Git is the changes to the files that hold git's state in the view.
	Git []overlay.Entry
	// Conflicts are the paths that can't be merged, and so stay as the workspace has them.
	Conflicts []string
}

// CatchUp merges a workspace's entries with the real files, and with state, the frozen state of git. The result leaves
// alone the paths for which hidden is true, so that no hidden content reaches the task.
func CatchUp(
	ctx context.Context, entries []overlay.Entry, o Options, state gitmerge.View, hidden func(path string) bool,
) (result CaughtUp, _ error) {
	p, err := runPlanner(ctx, entries, o, &state)
	if err != nil {
		return result, err
	}
	git := p.plan.GitState
	v := layerMaker{planner: p, stored: entries, hidden: hidden, layer: map[string]overlay.Entry{}}
	if err := v.addMerged(); err != nil {
		return result, err
	}
	if err := v.addUnchangedTargets(); err != nil {
		return result, err
	}
	for _, e := range git.Restated {
		v.add(e)
	}
	for _, c := range p.plan.Conflicts() {
		result.Conflicts = append(result.Conflicts, c.Path)
	}
	result.Layer = v.withDirs()
	result.Git = git.Storage
	return result, nil
}

// layerMaker turns the outcome of a merge into the entries of a catch-up.
type layerMaker struct {
	*planner
	stored []overlay.Entry // the workspace's entries
	hidden func(path string) bool
	layer  map[string]overlay.Entry // the catch-up so far, by path
}

func (v layerMaker) add(e overlay.Entry) {
	if v.together[e.Path] {
		e.Flags |= overlay.AllOrNone
	}
	if !v.hidden(e.Path) || e.IsGitPart() {
		v.layer[e.Path] = e
	}
}

// addMerged adds an entry wherever the workspace's entry no longer leads from the real file to the merged file.
func (v layerMaker) addMerged() error {
	for _, move := range v.moves {
		if v.hidden(move[0]) || v.hidden(move[1]) { // no merge may carry a hidden file's content to another name
			v.changes[move[0]] = &Change{Conflict: "hidden"}
			v.changes[move[1]] = v.changes[move[0]]
		}
	}
	for i := range v.stored {
		e := &v.stored[i]
		if e.Flags&(overlay.GitPart|overlay.Hidden|overlay.Torn) != 0 || v.keeps(e.Path) {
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
		if isCurrent || !fitsInLayer(c.New) || v.keeps(overlay.DatabaseOf(v.stored, e.Path)) {
			continue
		}
		v.add(c.AsRebased(e.Path))
	}
	for path, c := range v.changes {
		if overlay.Find(v.stored, path) == nil && !v.keeps(path) && fitsInLayer(c.New) && !c.Old.Same(c.New) {
			v.together[path] = v.together[path] || v.plan.GitState.IsAdded(path) // the index needs it
			v.add(c.AsRebased(path))
		}
	}
	return nil
}

// addUnchangedTargets adds an entry for each file that the user has renamed, and that has the task's edits already. A
// step that changes the file under its new name then takes the edits off the old name, as it does after a merge.
func (v layerMaker) addUnchangedTargets() error {
	for _, move := range v.moves {
		target := move[1]
		if v.changes[target] != nil || overlay.Find(v.stored, target) != nil {
			continue
		}
		real, _, err := overlay.Real(target, overlay.Version{})
		if err != nil {
			return err
		}
		v.add(overlay.Entry{Path: target, Before: real, After: real, Flags: overlay.Rebased})
	}
	return nil
}

// AsRebased returns the entry that leads from the real file to the merged file. The entry holds in memory the real
// content that was merged: the user may save again before a layer has stored that content, and a base without content
// can only give a conflict.
func (c *Change) AsRebased(path string) overlay.Entry {
	e := overlay.Entry{Path: path, Before: c.Old, After: c.New, Flags: overlay.Rebased}
	if c.oldText != nil {
		e.Before.Source = fsx.InMemory(c.oldText)
	}
	return e
}

func fitsInLayer(v overlay.Version) bool {
	return !v.Mode.Exists() || v.Mode.IsRegular() || v.Mode.IsDir() || v.Mode.IsLink()
}

// keeps reports whether a path stays as the workspace has it.
func (v layerMaker) keeps(path string) bool {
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

// withDirs returns the catch-up's entries, sorted, and adjusted so that every file of the view has a parent directory.
func (v layerMaker) withDirs() []overlay.Entry {
	// What is kept needs its directories, though the real ones be gone.
	for i := range v.stored {
		e := &v.stored[i]
		if shown, replaced := v.layer[e.Path]; replaced {
			e = &shown
		}
		if !e.After.Mode.Exists() || e.IsGitPart() {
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
		if e.IsGitPart() || v.hasDir(fsx.Parent(path), exists) {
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

// hasDir reports whether the view has a directory at dir. It adds an entry for a real directory that has none. With
// needed, it also adds an entry for a directory that is missing from the real files.
func (v layerMaker) hasDir(dir string, needed bool) bool {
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
