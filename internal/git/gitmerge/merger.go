package gitmerge

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// merger merges the entries of one repository, and adds the outcome to a Resolution.
type merger struct {
	*job
	*Resolution
	repository
	history *history
	all     []overlay.Entry          // the job's entries, after any changes of base
	out     map[string]overlay.Entry // by path, the changes to files that the merge has come to
	made    map[string]bool          // the objects that the merge writes itself

	base, task gitstate.State
	modes      map[string]fsx.Mode // the modes that the task gave to configuration files
}

func (j *job) newMerger(repo repository, res *Resolution, all []overlay.Entry) *merger {
	m := &merger{job: j, Resolution: res, repository: repo, all: all, history: j.history(repo.path)}
	m.out = map[string]overlay.Entry{}
	m.made = map[string]bool{}
	return m
}

func (m *merger) pathOf(name string) string { return m.path + "/" + name }

// merge sorts the entries by worktree. A worktree that the task made or deleted is taken whole (whole.go), and the
// parts of the other worktrees are merged.
func (m *merger) merge() error {
	m.base, m.task, m.modes = gitstate.State{}, gitstate.State{}, map[string]fsx.Mode{}
	byWorktree := map[string][]repoEntry{}
	for _, e := range m.repoEntries {
		byWorktree[e.worktree()] = append(byWorktree[e.worktree()], e)
	}
	for _, worktree := range slices.Sorted(maps.Keys(byWorktree)) {
		var err error
		switch repoEntries := byWorktree[worktree]; {
		case !m.isMerged(worktree):
			err = m.takeNew(worktree, repoEntries)
		case m.hasNameClash(worktree):
			m.refuseNameClash(worktree)
		case isDeleted(m.all, dirOf(m.path, worktree)):
			err = m.takeRemoval(worktree, repoEntries)
		default:
			for i := 0; i < len(repoEntries) && err == nil; i++ {
				err = m.take(repoEntries[i])
			}
		}
		if err != nil {
			return err
		}
	}
	if len(m.base)+len(m.task) == 0 {
		return nil
	}
	return m.mergeState()
}

// isMerged reports whether the user has a worktree too. For a view, a real worktree counts even if it is not frozen.
func (m *merger) isMerged(worktree string) bool {
	return m.dir(m.path).Has(worktree) || m.View != nil && gitdir.IsReal(m.pathOf(worktree+"HEAD"))
}

// take handles one entry of a worktree that both sides have.
func (m *merger) take(e repoEntry) error {
	_, own := gitstate.CutWorktree(e.name)
	kind := e.kind()
	switch {
	case e.IsGitPart():
		return m.takePart(e)
	case kind == gitdir.State && !staysFile(e): // WithParts could not read it
		m.held[e.Path] = true
		m.refuse(m.Resolution, m.path, "its refs can't be told from what the task left: "+m.unreadable[m.path].Error())
	case kind == gitdir.Fleeting:
	case kind == gitdir.Object || gitdir.IsCache(own):
		m.held[e.Path] = true
		// An object that the task only found in the repository is added too, if it has been pruned since.
		if m.View == nil && e.After.Mode.IsRegular() && !gitdir.IsCache(own) && !gitdir.IsReal(e.Path) {
			m.addObject(e.Path, e.After)
		}
	case own == gitdir.Alternates && !m.keepsLenders(*e.Entry):
		m.refuse(m.Resolution, e.Path, "your refs need objects that it would no longer lend")
	default:
		m.out[e.Path] = *e.Entry
	}
	return nil
}

// takePart adds a part's Before to the base state, and its After to the task's state.
func (m *merger) takePart(e repoEntry) error {
	if !m.dir(m.path).Has(e.worktree()) {
		return nil // a view keeps the files of a repository that is not frozen yet
	}
	if gitstate.KindOf(e.name) == gitstate.IndexPart && m.isKeptPart(e.name) && e.Flags&overlay.Torn == 0 {
		return nil // the view keeps it whole, and merging an index is slow
	}
	taskErr := gitdir.Add(m.task, e.name, e.After)
	if e.Flags&overlay.Torn != 0 || errors.Is(taskErr, overlay.ErrDamaged) {
		delete(m.task, e.name)
		m.out[e.Path] = overlay.Entry{Path: e.Path, After: e.After, Flags: overlay.Torn} // which stops an apply
		return nil
	}
	if gitdir.Add(m.base, e.name, e.Before) != nil {
		m.base[e.name] = gitstate.Unknown
	}
	isConfig := gitstate.KindOf(e.name) == gitstate.ConfigPart
	if isConfig && e.Before.Mode.Exists() && e.After.Mode.Exists() && e.Before.Mode != e.After.Mode {
		m.modes[e.name] = e.After.Mode
	}
	if gitstate.KindOf(e.name) == gitstate.HEADPart && !e.After.Mode.Exists() {
		m.refuse(m.Resolution, e.Path, "the repository would be left without a HEAD")
	}
	return taskErr
}

// addObject has the merge write an object's file, and any missing parent directories. No undo removes those.
func (m *merger) addObject(path string, v overlay.Version) {
	m.added[path] = true
	m.out[path] = overlay.Entry{Path: path, After: v}
	if parent := fsx.Parent(path); !m.added[parent] && !gitdir.IsReal(parent) {
		m.addObject(parent, overlay.Version{Mode: fsx.Probe(m.path).Mode})
	}
}

// keepsLenders reports whether the user's refs keep all their objects under the task's list of alternates, which names
// the repositories that lend objects to this one.
func (m *merger) keepsLenders(e overlay.Entry) bool {
	users, _ := fsx.ReadFile(fsx.Disk, e.Path) // the usual merge reports what can't be read
	kept := strings.Split(contentOf(e.After), "\n")
	isDropped := func(lender string) bool { return lender != "" && !slices.Contains(kept, lender) }
	return !slices.ContainsFunc(strings.Split(string(users), "\n"), isDropped) || m.AreWholeWithout(gitstate.Alternates)
}

// mergeState merges the parts, and plans the changes to files that store the result.
func (m *merger) mergeState() error {
	real, err := m.readReal(m.base, m.task)
	if err != nil {
		return err
	}
	merged := gitstate.Merge(m.base, m.task, real, m.options())
	for name, why := range merged.Conflicts {
		m.Conflicts[m.pathOf(name)] = why
	}
	if m.View != nil {
		return m.show(merged)
	}
	m.describe(real, merged)
	plan, err := m.dir(m.path).Plan(real, merged.State, gitdir.PlanOptions{Peel: m.history.peeled, Modes: m.modes})
	for _, e := range plan.Changes {
		m.storage[e.Path] = true
		m.out[e.Path] = e
	}
	m.Locks = append(m.Locks, plan.Locks...)
	maps.Copy(m.Unchanged, plan.Unchanged)
	return err
}

// readReal returns as much of the user's state as the merge of base and task needs.
func (m *merger) readReal(base, task gitstate.State) (gitstate.State, error) {
	d := m.dir(m.path)
	names := gitstate.Needs(base, task, d.Worktrees())
	names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(base)), maps.Keys(task))
	real, err := d.Read(names...)
	if err != nil {
		return nil, err
	}
	var fresh []string
	for name := range task {
		if gitstate.IsRefName(name) && !real.Has(name) {
			fresh = append(fresh, name)
		}
	}
	names, err = d.Around(fresh)
	if err != nil {
		return nil, err
	}
	around, err := d.Read(names...)
	maps.Copy(real, around)
	return real, err
}

func (m *merger) options() gitstate.Options {
	o := gitstate.Options{
		Objects: m,
		Prefer:  func(name string) diff.Side { return m.Prefer(m.pathOf(name)) },
		Undo:    m.Options.Undo,
		ForTask: m.View != nil,
		Written: map[string]int64{},
		Now:     m.now,
	}
	for _, worktree := range m.dir(m.path).Worktrees() {
		if m.task.Has(worktree + "index") {
			o.Written[worktree+"index"] = m.dir(m.path).Written(worktree)
		}
	}
	common, worktree := gitdir.CommonOf(m.repo.Dir)
	if common == m.path && m.positions != nil && m.positions.broken != nil {
		why := "ws can't tell what the switch would do to your files: " + m.positions.broken.Error()
		o.CantSwitch = map[string]string{worktree: why}
	}
	return o
}

// describe records in the Resolution what the merge changes, for a review and for an undo.
func (m *merger) describe(real gitstate.State, merged gitstate.Merged) {
	for _, name := range gitstate.Differences(real, merged.State) {
		e := overlay.Entry{Path: m.pathOf(name), Flags: overlay.GitPart}
		e.Before = gitdir.PartOf(real, name)
		e.After = gitdir.PartOf(merged.State, name)
		m.Parts = append(m.Parts, e)
		m.notes[e.Path] = gitstate.KindOf(name) == gitstate.NotePart
	}
	for _, move := range merged.Moves {
		m.Refs = append(m.Refs, refChange(m.path, move))
	}
	for name, paths := range merged.Staged {
		m.Staged[fsx.Parent(m.pathOf(name))] = paths
	}
	for _, o := range merged.Overrides {
		_, log := gitstate.CutWorktree(o.Log)
		m.stamped[m.pathOf(o.Log)] = true
		m.Overrides = append(m.Overrides, Override{
			RefChange: refChange(m.path, o.Move), Log: strings.TrimPrefix(log, "logs/"), store: m.path, base: o.Base,
		})
	}
	if m.path == m.repo.Common {
		m.Diverged = merged.Diverged
	}
}

// A merger is the gitstate.Objects of its merge. reach.go and stagedmerge.go have the other methods.

func (m *merger) Contains(commit, ancestor string) bool { return m.history.Contains(commit, ancestor) }
func (m *merger) MergeBase(a, b string) string          { return m.history.MergeBase(a, b) }
func (m *merger) CommitOf(object string) string         { return m.history.commitOf(object) }
