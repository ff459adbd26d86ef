package gitmerge

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A still workspace's entries are changes to its ground, which was checked out from one commit. A change of base
// restates them as changes to another commit, with the ground's uncommitted edits carried along. What the workspace
// holds stays the same.
//
// Suppose that the ground is of the commit c1, and that the task rebases onto the user's c2, which changes b. The
// workspace then has an entry for b. With c2 as the base, that entry starts from c2's version, and so is no change.

// baseChange is one change of base, from an old commit to a new one.
type baseChange struct {
	*job
	entries []overlay.Entry
	change  treeChange
	staged  index.Index // the workspace's index
	// old and new have the files in which the commits differ, by name, as the user's git would write them.
	old, new map[string]overlay.Version
}

// newBaseChange reads what is needed to change the base of entries from one commit to another.
func (j *job) newBaseChange(entries []overlay.Entry, from, to string) (s baseChange, err error) {
	h := j.history(j.repo.Common)
	s = baseChange{job: j, entries: entries}
	s.change, err = h.compare(from, to)
	if err != nil || len(s.change.names) == 0 {
		return s, err
	}
	s.staged, err = WorkspaceIndex(j.repo, entries)
	if err == nil && s.staged.IsSparse() {
		err = errors.New("the index is sparse")
	}
	if err != nil {
		return s, err
	}
	s.change.to.TakeFlags(s.staged)
	var oldErr, newErr error
	s.old, oldErr = h.checkOut(j.repo, s.checkedOut(s.change.from))
	s.new, newErr = h.checkOut(j.repo, s.checkedOut(s.change.to))
	return s, cmp.Or(oldErr, newErr)
}

// files returns the names of the working files in which the commits differ. Submodules, and files that a sparse
// checkout omits, are left out.
func (s baseChange) files() []string {
	return slices.DeleteFunc(slices.Clone(s.change.names), func(name string) bool {
		entries := slices.Concat(s.change.from.Lookup(name), s.change.to.Lookup(name), s.staged.Lookup(name))
		return slices.ContainsFunc(entries, func(e index.Entry) bool {
			return e.Mode() == index.SubmoduleMode || e.SkipsWorktree()
		})
	})
}

func (s baseChange) checkedOut(commit index.Index) index.Index {
	files := index.Index{HashSize: commit.HashSize}
	for _, name := range s.files() {
		files.Entries = append(files.Entries, plainFiles(commit.Lookup(name))...)
	}
	return files
}

func (s baseChange) path(name string) string { return s.repo.Top + "/" + name }

// entryFor returns the workspace's entry for a file. If no task has touched the file, both Before and After are the
// ground's version. committed is the file as the ground's commit has it.
func (j *job) entryFor(entries []overlay.Entry, path string, committed overlay.Version) (overlay.Entry, error) {
	if own := overlay.Find(entries, path); own != nil && own.Flags&overlay.Inert == 0 {
		e := *own
		e.Flags = e.Flags&^overlay.Opaque | overlay.Rebased
		return e, nil
	}
	v := committed.WithModeOf(overlay.Version{Mode: fsx.Probe(path).Mode})
	if j.Ground != nil {
		kept, isKept, err := j.Ground(path)
		if err != nil {
			return overlay.Entry{}, err
		}
		if isKept {
			v = kept
		}
	}
	return overlay.Entry{Path: path, Before: v, After: v, Flags: overlay.Rebased}, nil
}

// restated returns the sorted entries that the change of base replaces or adds.
func (s baseChange) restated() (restated []overlay.Entry, _ error) {
	if len(s.change.names) == 0 {
		return nil, nil
	}
	for _, name := range s.files() {
		e, err := s.entryFor(s.entries, s.path(name), s.old[name])
		if err != nil {
			return nil, err
		}
		if overlay.Find(s.entries, e.Path) == nil && s.Ground == nil && !s.Undo {
			e.After = s.asStaged(name, e.After)
		}
		now := fsx.Probe(e.Path)
		switch {
		case e.Before.Unknown:
		case isBaseLost(e.Before, s.old[name], s.new[name]) && !e.Unchanged():
			e.Before = overlay.Version{Unknown: true}
		case !s.new[name].Mode.Exists() && s.change.to.Holds(name) && now.IsDir():
			e.Before = overlay.Version{Mode: now.Mode}
		case e.Before.Mode.IsRegular():
			e.Before = withChange(e.Before, s.old[name], s.new[name]) // a later chmod of the user's is no part of it
		default:
			e.Before = withChange(e.Before, s.old[name], s.new[name]).WithModeOf(overlay.Version{Mode: now.Mode})
		}
		restated = append(restated, e)
	}
	overlay.Sort(restated)
	staged, err := s.restatedIndex()
	restated = s.withRemovedDirs(s.withParents(restated))
	return overlay.Compose(restated, []overlay.Entry{staged}), err
}

// withRemovedDirs adds an entry that changes nothing for each directory that both the workspace and the user have
// removed. Otherwise the removal would stay the task's, and would hide the files of a commit that has the directory.
func (s baseChange) withRemovedDirs(restated []overlay.Entry) []overlay.Entry {
	all := overlay.Compose(s.entries, restated)
	hasFile := func(e overlay.Entry) bool { return e.Before.Unknown || asFile(e.Before).Mode.Exists() }
	var removed []overlay.Entry
	for _, e := range overlay.Beneath(all, s.repo.Top) {
		if !e.Before.Mode.IsDir() || e.After.Mode.Exists() {
			continue
		}
		name := e.Path[len(s.repo.Top)+1:]
		isGone := s.change.from.Holds(name) && !fsx.Probe(e.Path).Exists()
		if isGone && !slices.ContainsFunc(overlay.Beneath(all, e.Path), hasFile) {
			removed = append(removed, overlay.Entry{Path: e.Path, Flags: overlay.Rebased})
		}
	}
	return overlay.Compose(restated, removed)
}

// isBaseLost reports whether a base is text whose content was not kept, and that neither commit has. The commits'
// change can't be made in such a base.
func isBaseLost(base, old, new overlay.Version) bool {
	_, newIsText, _ := new.Text()
	isGone := base.Mode.IsRegular() && base.Size > 0 && !base.Source.Kept()
	return isGone && newIsText && new.Mode.IsRegular() && !base.SameContent(old) && !base.SameContent(new)
}

// asStaged returns the ground's version of a file, for a workspace that has no recorded ground, such as one from an
// artifact or an older ws. If the task has staged the file without writing it, then the file had an edit of the user's,
// and the staged content is the ground's version.
func (s baseChange) asStaged(name string, committed overlay.Version) overlay.Version {
	staged := s.staged.Lookup(name)
	if !index.IsPlainFile(staged) || index.Same(staged, s.change.from.Lookup(name)) {
		return committed
	}
	if index.Same(staged, s.change.to.Lookup(name)) {
		return s.new[name].WithModeOf(committed)
	}
	blob, err := s.history(s.repo.Common).blob(staged[0])
	if err != nil {
		return committed
	}
	return blob.WithModeOf(committed)
}

// restatedIndex returns the entry for the index, with the new commit's files in its base.
func (s baseChange) restatedIndex() (overlay.Entry, error) {
	staged := *overlay.Find(s.entries, s.repo.Dir+"/index") // see ensureIndexEntry
	base, err := IndexOf(staged.Before)
	staged.Before = overlay.WithData(0o644, base.Replacing(s.change.to, s.change.names).Encode())
	staged.Flags |= overlay.Rebased
	return staged, err
}

// withChange returns a file with the change from old to new made in it. Where that collides with the file's edits, new
// wins.
func withChange(file, old, new overlay.Version) overlay.Version {
	merged, _ := mergeVersions(old, new, file, diff.Mine)
	return merged
}

// mergeVersions merges two changes to a file by line. If they collide and no side is preferred, the result has conflict
// markers. If the file can't be merged by line, the result is the user's version.
func mergeVersions(base, users, tasks overlay.Version, prefer diff.Side) (_ overlay.Version, collides bool) {
	mode := users.Mode
	if base.Mode&executable == users.Mode&executable && tasks.Mode.Type() == mode.Type() {
		mode = tasks.Mode
	}
	switch {
	case tasks.SameContent(base), tasks.SameContent(users):
		users.Mode = mode
		return users, false
	case users.SameContent(base) && tasks.Mode.Type() != mode.Type():
		return tasks, false
	case users.SameContent(base):
		tasks.Mode = mode
		return tasks, false
	}
	var texts [][]byte
	for _, v := range []overlay.Version{base, users, tasks} {
		data, isText, _ := v.Text() // what can't be read can't be merged
		if !isText || !v.Mode.IsRegular() {
			return users, true
		}
		texts = append(texts, data)
	}
	merged, conflicts := diff.Merge(texts[0], texts[1], texts[2], prefer)
	return overlay.WithData(mode, merged), conflicts > 0
}

// unstashed is for a task whose git stash has taken the user's edits out of the files. If the user has committed such
// an edit since, an apply must not remove it from the user's file. So both Before and After of each such entry get the
// commits' changes. If those collide with the task's own, the entry starts from the old commit, and so is a conflict.
func (s baseChange) unstashed() (entries []overlay.Entry) {
	for _, name := range s.files() {
		own := changed(s.entries, s.path(name))
		if own == nil || own.Before.Unknown || own.Before.SameContent(s.old[name]) {
			continue
		}
		restated := overlay.Entry{Path: own.Path, Before: s.old[name], After: own.After, Flags: overlay.Rebased}
		after, collides := mergeVersions(s.old[name], s.new[name], own.After, diff.Neither)
		if !collides {
			restated.Before = withChange(own.Before, s.old[name], s.new[name])
			restated.After = after
		}
		entries = append(entries, restated)
	}
	overlay.Sort(entries)
	return entries
}

// plainFiles returns the entries that git would write a file or link for, without their flags.
func plainFiles(entries []index.Entry) (files []index.Entry) {
	for _, e := range entries {
		if len(entries) == 1 && !e.IsIntended() && e.Mode() != index.SubmoduleMode {
			files = append(files, index.NewEntry(e.Name, e.Mode(), e.Object))
		}
	}
	return files
}

// withParents adds the directories that the workspace's files are in, and that the user's commits have removed.
// Git does not track directories, so the commits do not list them.
func (s baseChange) withParents(restated []overlay.Entry) []overlay.Entry {
	holders := slices.Clone(restated)
	for _, e := range overlay.Beneath(s.entries, s.repo.Top) {
		if !e.Unchanged() && s.change.from.Holds(fsx.Parent(e.Path[len(s.repo.Top):])[1:]) {
			holders = append(holders, e)
		}
	}
	dirs := map[string]overlay.Entry{}
	for _, e := range holders {
		dir := fsx.Parent(e.Path)
		for ; e.After.Mode.Exists() && dir != s.repo.Top && !fsx.Probe(dir).IsDir(); dir = fsx.Parent(dir) {
			parent := overlay.Entry{Path: dir, Flags: overlay.Rebased}
			parent.After.Mode = fsx.Probe(s.repo.Top).Mode
			if own := overlay.Find(s.entries, dir); own != nil && own.After.Mode.IsDir() {
				parent.After = own.After
			}
			if file := overlay.Find(restated, dir); file != nil {
				parent.Before = file.Before
			}
			dirs[dir] = parent
		}
	}
	restated = slices.DeleteFunc(restated, func(e overlay.Entry) bool { return dirs[e.Path].Path != "" })
	restated = slices.AppendSeq(restated, maps.Values(dirs))
	overlay.Sort(restated)
	return restated
}
