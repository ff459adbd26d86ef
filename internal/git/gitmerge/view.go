package gitmerge

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Git's state in a task's view is a merge like any other, with the frozen state as the user's side. This file does what
// only a view needs: it plans the files that store the result, and gives the parts new bases for the next step.

// show fills in Resolution.Storage and Resolution.Restated, so that the view holds the result of a merge.
func (m *merger) show(merged gitstate.Merged) error {
	kept, err := m.restoreKeptParts(merged)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(m.stored())) {
		if !kept[name] {
			m.restate(name, merged)
		}
	}
	d := m.dir(m.path).In(m.View.Shown)
	names := slices.AppendSeq(slices.Collect(maps.Keys(merged.State)), maps.Keys(m.base))
	for name, isKept := range kept {
		if isKept && m.isStill {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	shown, err := d.Read(names...)
	if err != nil {
		return err
	}
	// Read also returns the refs that the view's HEADs name so far. The merge says nothing about those refs.
	maps.DeleteFunc(shown, func(name, _ string) bool {
		_, isAsked := slices.BinarySearch(names, name)
		return !isAsked
	})
	options := gitdir.PlanOptions{Peel: m.history.peeled, Modes: m.modes, MayPack: true}
	plan, err := d.Plan(shown, merged.State, options)
	m.Storage = append(m.Storage, plan.Changes...)
	return err
}

// stored returns the workspace's parts by name.
func (m *merger) stored() map[string]repoEntry {
	parts := map[string]repoEntry{}
	for _, e := range m.repoEntries {
		if e.IsGitPart() && !isDeleted(m.all, dirOf(m.path, e.worktree())) && m.dir(m.path).Has(e.worktree()) {
			parts[e.name] = e
		}
	}
	return parts
}

// restate adds an entry with the base and the content that a part has in the view, unless the stored entry has both.
func (m *merger) restate(name string, merged gitstate.Merged) {
	path := m.pathOf(name)
	isAsLeft := merged.State.Has(name) == m.task.Has(name) && merged.State[name] == m.task[name]
	hasSameBase := merged.Base.Has(name) == m.base.Has(name) && merged.Base[name] == m.base[name]
	isKeptOut := m.Conflicts[path] != "" && !isAsLeft && gitstate.KindOf(name) != gitstate.IndexPart
	if isAsLeft && hasSameBase || isKeptOut {
		return
	}
	e := overlay.Entry{Path: path, Flags: overlay.GitPart | overlay.Rebased}
	e.Before = gitdir.PartOf(merged.Base, name)
	e.After = gitdir.PartOf(merged.State, name)
	if mode, isSet := m.modes[name]; isSet && e.After.Mode.Exists() {
		e.Before.Mode = overlay.Find(m.all, path).Before.Mode
		e.After.Mode = mode
	}
	if gitstate.KindOf(name) == gitstate.IndexPart && isOnlyRefreshed(e) {
		e.Before = e.After
	}
	if gitstate.KindOf(name) == gitstate.IndexPart && len(m.made) > 0 {
		e.Flags |= overlay.AllOrNone // to the objects
	}
	m.Restated = append(m.Restated, e)
}

// ShowAsItIs returns the changes that make the frozen files hold each part as the entries leave it, with no merge.
func ShowAsItIs(r gitrepo.Repo, entries []overlay.Entry, frozen gitdir.Layered) (storage []overlay.Entry, _ error) {
	for _, repo := range repositoriesIn(r, entries, gitdir.IsReal) {
		wanted := gitstate.State{}
		var names []string
		var err error
		for _, e := range repo.repoEntries {
			if e.IsGitPart() {
				names = append(names, e.name)
				err = cmp.Or(err, gitdir.Add(wanted, e.name, e.After))
			}
		}
		d := gitdir.Open(frozen, repo.path)
		shown, readErr := d.Read(names...)
		maps.DeleteFunc(shown, func(name, _ string) bool { return !slices.Contains(names, name) })
		plan, planErr := d.Plan(shown, wanted, gitdir.PlanOptions{MayPack: true})
		if err := cmp.Or(err, readErr, planErr); err != nil {
			return nil, err
		}
		storage = append(storage, plan.Changes...)
	}
	overlay.Sort(storage)
	return storage, nil
}
