package gitmerge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A repository or a worktree that a task makes or deletes is not merged. It comes or goes whole, file by file.

// takeNew handles the entries of a worktree that the user does not have.
func (m *merger) takeNew(worktree string, repoEntries []repoEntry) error {
	dir := dirOf(m.path, worktree)
	why, err := m.whyNotNew(worktree, repoEntries)
	if err != nil || why != "" {
		m.refuse(m.Resolution, dir, why)
		return err
	}
	m.takeFiles(repoEntries)
	if worktree != "" {
		return nil
	}
	made := partsInFiles(m.all, m.path, func(name string) bool { return gitstate.KindOf(name) == gitstate.RefPart })
	for _, name := range slices.Sorted(maps.Keys(made)) {
		m.Refs = append(m.Refs, RefChange{dir, name, "", made.Value(name)})
	}
	return nil
}

func (m *merger) takeFiles(repoEntries []repoEntry) {
	for _, e := range repoEntries {
		if !e.IsGitPart() {
			m.out[e.Path] = *e.Entry
		}
	}
}

// partsInFiles reads the wanted parts of a git directory that the workspace has as plain files. It returns nothing for
// a repository that can't be read.
func partsInFiles(entries []overlay.Entry, dir string, wanted func(name string) bool) gitstate.State {
	common, worktree := gitdir.CommonOf(dir)
	files := slices.Clone(overlay.Beneath(entries, dir))
	files = slices.DeleteFunc(files, func(e overlay.Entry) bool { return e.IsGitPart() })
	d := gitdir.Open(gitdir.Layered(files), common)
	names, err := d.Names(worktree)
	if err != nil || !d.Has(worktree) {
		return nil
	}
	state, _ := d.Read(slices.DeleteFunc(names, func(name string) bool { return !wanted(name) })...)
	return state
}

// RemoteTips returns the commits at which tasks have left remote-tracking branches in the git directory dir, whether
// that is the user's or one that a task made.
func RemoteTips(entries []overlay.Entry, dir string) (commits []string) {
	made := partsInFiles(entries, dir, func(name string) bool { return fsx.Beneath(name, "refs/remotes") })
	for name := range made {
		commits = append(commits, made.Value(name))
	}
	for _, e := range overlay.Beneath(entries, dir+"/refs/remotes") {
		if e.IsGitPart() {
			commits = append(commits, ValueOf(e.After))
		}
	}
	return slices.DeleteFunc(commits, func(value string) bool { return !gitstate.IsObjectName(value) })
}

// whyNotNew says why the entries would not make a sound repository or worktree; "" if they would.
func (m *merger) whyNotNew(worktree string, repoEntries []repoEntry) (string, error) {
	dir := dirOf(m.path, worktree)
	head := overlay.Find(m.all, dir+"/HEAD")
	if head == nil || head.IsGitPart() || head.Before.Mode.Exists() {
		top := overlay.Find(m.all, dir)
		hasVanished := top != nil && top.Before.Mode.IsDir() && !fsx.Probe(dir).IsDir()
		isLeft := func(e repoEntry) bool {
			return !e.Unchanged() && e.After.Mode.Exists() && (hasVanished || e.IsGitPart())
		}
		if slices.ContainsFunc(repoEntries, isLeft) {
			return repositoryGone, nil
		}
		return "", nil
	}
	if worktree == "" && overlay.Find(m.all, dir+"/"+gitdir.Alternates) == nil {
		return "", nil // it brings all its objects
	}
	made := partsInFiles(m.all, dir, func(string) bool { return true })
	if !m.AreWhole(objectsIn(made)...) {
		return gitstate.ObjectsGone, nil
	}
	if worktree == "" || m.Options.Undo || !m.dir(m.path).Has("") {
		return "", nil
	}
	return m.whyNotCheckOut(worktree, made)
}

// objectsIn returns the names of all the objects that a state refers to. Other words may be among them.
func objectsIn(state gitstate.State) (words []string) {
	for name := range state {
		switch gitstate.KindOf(name) {
		case gitstate.IndexPart:
			staged, _ := state.Index(name) // HEAD stands for an index that can't be read
			words = append(words, index.ObjectsOf(staged.Entries)...)
		case gitstate.LogPart:
			for line := range strings.Lines(state[name]) {
				words = append(words, gitstate.LoggedObjects(line)...)
			}
		case gitstate.RefPart, gitstate.HEADPart:
			words = append(words, state.Value(name))
		}
	}
	return words
}

// whyNotCheckOut says why a new worktree can't be on its branch, which the user may have moved; "" if it can. The
// worktree is judged as a switch from nothing to its HEAD. The main worktree's parts must be in m.task already.
func (m *merger) whyNotCheckOut(worktree string, made gitstate.State) (string, error) {
	name := worktree + "HEAD"
	head := gitstate.ParseHEAD(made[name])
	task := maps.Clone(m.task)
	if head.Branch != "" {
		head.Commit = cmp.Or(task.Value(head.Branch), gitstate.LastLogged(made[worktree+"logs/HEAD"]))
	}
	task[name] = head.Part()
	real, err := m.readReal(m.base, task)
	if err != nil {
		return "", err
	}
	if head.Commit == "" { // without a log, nothing says where the branch was
		head.Commit = real.Value(head.Branch)
		task[name] = head.Part()
	}
	options := m.options()
	options.Prefer = func(part string) diff.Side {
		if part == name {
			return diff.Neither
		}
		return m.Prefer(m.pathOf(part))
	}
	return strings.TrimSuffix(gitstate.Merge(m.base, task, real, options).Conflicts[name], gitstate.OnlyMine), nil
}

// takeRemoval handles the entries of a worktree whose git directory the task has deleted. If the user has changed that
// worktree's state since, the files of the state are not deleted. The directory is then not empty, which is a conflict.
func (m *merger) takeRemoval(worktree string, repoEntries []repoEntry) error {
	dir := dirOf(m.path, worktree)
	if top := m.orphanedBy(worktree); top != "" {
		if m.Prefer(dir) == diff.Neither {
			m.Conflicts[dir] = "the worktree " + text.Path(top) + " would be left without it; " +
				"apply both, with --outside if need be"
		}
		if m.Prefer(dir) == diff.Mine {
			return nil
		}
	}
	m.takeFiles(repoEntries)
	if m.View != nil {
		return nil
	}
	found := gitstate.State{}
	for _, e := range repoEntries {
		if e.IsGitPart() && gitdir.Add(found, e.name, e.Before) != nil {
			found[e.name] = gitstate.Unknown
		}
	}
	d := m.dir(m.path)
	names, err := d.Names(worktree)
	if err != nil {
		return err
	}
	real, err := d.Read(names...)
	if err != nil {
		return err
	}
	m.noteRemoved(worktree, found)
	isUsers := func(name string) bool { return real.Has(name) && slices.Contains(names, name) }
	if slices.ContainsFunc(gitstate.Differences(found, real), isUsers) && m.Prefer(dir) != diff.Theirs {
		return nil
	}
	plan, err := d.PlanRemoval(worktree)
	for _, e := range plan.Changes {
		m.out[e.Path] = e
	}
	if err != nil || worktree != "" || m.Options.Undo {
		return err
	}
	return m.removeObjects()
}

// removeObjects deletes the objects of a repository that goes whole, and the cache info/refs. A task with a strict
// profile has seen other files in their place. No ref of the user's needs the objects, since the state goes too.
func (m *merger) removeObjects() (err error) {
	remove := func(path string, st fsx.Stat) bool {
		if _, isTaken := m.out[path]; !isTaken && st.Exists() && err == nil {
			e := overlay.Entry{Path: path}
			e.Before, err = overlay.RealWith(path, st, overlay.Version{})
			m.out[path] = e
		}
		return true
	}
	remove(m.pathOf("info/refs"), fsx.Probe(m.pathOf("info/refs")))
	_ = fsx.Walk(m.pathOf("objects"), remove) // what can't be listed stays, which is a conflict
	_ = fsx.Walk(m.pathOf("lfs"), remove)
	return err
}

// noteRemoved records the refs and the HEAD that are deleted with a worktree.
func (m *merger) noteRemoved(worktree string, found gitstate.State) {
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if gitstate.KindOf(name) == gitstate.RefPart {
			m.Refs = append(m.Refs, refChange(m.path, gitstate.Move{Name: name, Old: found.Value(name)}))
		}
	}
	if name := worktree + "HEAD"; worktree != "" && found.Has(name) {
		m.base[name] = found[name] // its branch is free for the task to delete
	}
}

// orphanedBy returns the linked worktree that would stay while its git directory is deleted; "" if there is none.
func (m *merger) orphanedBy(worktree string) (top string) {
	if worktree == "" {
		return ""
	}
	top = m.repo.Owning(dirOf(m.path, worktree)).Top
	if overlay.Find(m.all, top+"/.git") != nil {
		return ""
	}
	return top
}

// hasNameClash reports whether the task and the user have each added a worktree, and git gave both the same name.
func (m *merger) hasNameClash(worktree string) bool {
	pointer := changed(m.all, m.pathOf(worktree+"gitdir"))
	return worktree != "" && pointer != nil && !pointer.Before.Mode.Exists() && !pointer.Before.Unknown
}

// refuseNameClash leaves out the task's worktree, whose .git file would name the git directory of the user's worktree.
func (m *merger) refuseNameClash(worktree string) {
	m.refuse(m.Resolution, dirOf(m.path, worktree), "you and the task have each added a worktree of this name")
	pointer := changed(m.all, m.pathOf(worktree+"gitdir"))
	m.leftOut[gitdir.Absolute(fsx.Parent(pointer.Path), ValueOf(pointer.After))] = true
}
