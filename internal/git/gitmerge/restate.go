//go:build unix

package gitmerge

import (
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// restate returns entries that start from the files of the commit to, where those
// differ from the anchor's, and end as the workspace has them. names are those files.
func (j *job) restate(entries []overlay.Entry, l *line, to string) (restated []overlay.Entry, names []string, _ error) {
	r := j.repo
	h := j.history(r.Common)
	change, err := h.compare(l.began.Commit, to)
	if err != nil || len(change.names) == 0 {
		return nil, nil, err
	}
	x, err := j.workspaceIndex(entries, l)
	if err != nil {
		return nil, nil, err
	}
	if x.Task.IsSparse() {
		return nil, nil, errors.New("the index is sparse")
	}
	change.to.TakeFlags(x.Real)
	files := restating{job: j, entries: entries, change: change, indexes: x}
	files.builtOn = h.Contains(l.at.Commit, l.began.Commit)
	restated, err = files.files(h)
	if err != nil {
		return nil, nil, err
	}
	staged := Part(r.Dir+"/index", string(x.Base.Replacing(change.to, change.names).Encode()), string(x.Task.Encode()))
	staged.Flags |= overlay.Rebased
	if e := overlay.Find(entries, staged.Path); e != nil {
		staged.After = e.After
	}
	return overlay.Compose(restated, []overlay.Entry{staged}), change.names, nil
}

// workspaceIndex returns the versions of the index. One that no task has written stages the anchor's files.
func (j *job) workspaceIndex(entries []overlay.Entry, l *line) (x gitview.Indexes, err error) {
	common, worktree := gitdir.CommonOf(j.repo.Dir)
	real, err := j.dir(common).Part(worktree + "index")
	if err == nil {
		x.Real, err = IndexOf(real)
	}
	if err != nil {
		return x, err
	}
	e := overlay.Find(entries, j.repo.Dir+"/index")
	if e == nil {
		change, err := j.history(j.repo.Common).compare(l.began.Commit, l.real.Commit)
		change.from.TakeFlags(x.Real)
		x.Base = x.Real.Replacing(change.from, change.names)
		x.Task = x.Base
		return x, err
	}
	x.Base, err = IndexOf(e.Before)
	if err == nil {
		x.Task, err = IndexOf(e.After)
	}
	return x, err
}

// restating is restate for the working files.
type restating struct {
	*job
	entries []overlay.Entry
	change  treeChange
	indexes gitview.Indexes
	builtOn bool // the workspace's commit comes after the anchor
}

func (s restating) files(h *history) ([]overlay.Entry, error) {
	names := slices.DeleteFunc(slices.Clone(s.change.names), s.leavesAlone)
	common, worktree := gitdir.CommonOf(s.repo.Dir)
	indexTime := s.dir(common).Written(worktree)
	committed := index.Index{HashSize: s.change.to.HashSize}
	anchored := committed
	for _, name := range names {
		if !s.isCheckedOut(name, indexTime) {
			committed.Entries = append(committed.Entries, plainFiles(s.change.to.Lookup(name))...)
		}
		if changed(s.entries, s.path(name)) == nil {
			anchored.Entries = append(anchored.Entries, plainFiles(s.change.from.Lookup(name))...)
		}
	}
	before, beforeErr := h.checkOut(s.repo, committed)
	after, afterErr := h.checkOut(s.repo, anchored)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	var restated []overlay.Entry
	for _, name := range names {
		e := overlay.Entry{Path: s.path(name), Flags: overlay.Rebased}
		now, _, err := overlay.Real(e.Path, overlay.Version{})
		if err != nil {
			return nil, err
		}
		if staged := s.stagedFromUser(name); staged != nil {
			after[name], err = h.blob(*staged)
		}
		if err != nil {
			return nil, err
		}
		e.Before = withRealMode(before[name], now)
		e.After = withRealMode(after[name], now)
		becameDir := now.Mode.IsDir() && len(s.change.to.Lookup(name)) == 0
		if s.isCheckedOut(name, indexTime) || now.Same(e.Before) || becameDir {
			e.Before = now
		}
		if own := changed(s.entries, e.Path); own != nil {
			e.After = own.After
			e.Flags |= own.Flags & (overlay.Marked | overlay.Torn | overlay.Hidden)
		}
		restated = append(restated, e)
	}
	overlay.Sort(restated)
	return s.withParents(restated), nil
}

func (s restating) path(name string) string { return s.repo.Top + "/" + name }

// stagedFromUser returns what the task has staged of a file that it never wrote, if that is an
// edit of the user's which it found there. Otherwise the workspace has the anchor's file.
func (s restating) stagedFromUser(name string) *index.Entry {
	staged := s.indexes.Task.Lookup(name)
	isOwn := changed(s.entries, s.path(name)) != nil
	if isOwn || s.isPutBack(name) || !s.builtOn || !index.IsPlainFile(staged) ||
		index.Same(staged, s.change.from.Lookup(name)) {
		return nil
	}
	return &staged[0]
}

// leavesAlone reports whether a file is none that checking out would write.
func (s restating) leavesAlone(name string) bool {
	committed := s.change.to.Lookup(name)
	staged := s.indexes.Task.Lookup(name)
	for _, e := range slices.Concat(committed, staged) {
		if e.Mode() == index.SubmoduleMode || e.SkipsWorktree() {
			return true
		}
	}
	if changed(s.entries, s.path(name)) != nil {
		return false
	}
	return len(staged) > 1 || index.Same(committed, staged) && !s.isPutBack(name)
}

func (s restating) isPutBack(name string) bool {
	return isPutBack(overlay.Find(s.entries, s.path(name)), s.change.from.Lookup(name), s.indexes.Task.Lookup(name))
}

// isCheckedOut reports whether the real file is provably the commit's, so that git need not write that out.
func (s restating) isCheckedOut(name string, indexTime int64) bool {
	mine := s.indexes.Real.Lookup(name)
	same := len(mine) == 1 && index.Same(mine, s.change.to.Lookup(name))
	return same && mine[0].Describes(fsx.Probe(s.path(name)), indexTime)
}

// plainFiles returns the entries that git would write a file or link for, without their flags.
func plainFiles(entries []index.Entry) (files []index.Entry) {
	for _, e := range entries {
		if len(entries) == 1 && !e.IsIntended() {
			files = append(files, index.NewEntry(e.Name, e.Mode(), e.Object))
		}
	}
	return files
}

// withRealMode keeps the real file's permissions where git can't tell them from those of v.
func withRealMode(v, real overlay.Version) overlay.Version {
	const executable = 0o100
	if v.Mode.IsRegular() && real.Mode.IsRegular() && v.Mode&executable == real.Mode&executable {
		v.Mode = real.Mode
	}
	return v
}

// withParents adds the directories that the workspace's files are in, and that the user's commits have removed.
func (s restating) withParents(restated []overlay.Entry) []overlay.Entry {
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
			parent := overlay.Entry{
				Path:  dir,
				After: overlay.Version{Mode: fsx.Probe(s.repo.Top).Mode},
				Flags: overlay.Rebased,
			}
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

// withEmptiedDirs adds to a switch the deletion of the directories that it empties, as git has it.
func withEmptiedDirs(switched, entries []overlay.Entry, top string, staged index.Index) []overlay.Entry {
	gone := map[string]bool{}
	dirs := map[string]bool{}
	for _, e := range switched {
		gone[e.Path] = !e.After.Mode.Exists()
		for dir := fsx.Parent(e.Path); gone[e.Path] && fsx.Beneath(dir, top); dir = fsx.Parent(dir) {
			dirs[dir] = true
		}
	}
	var emptied []overlay.Entry
	for _, dir := range slices.Backward(slices.SortedFunc(maps.Keys(dirs), fsx.Compare)) {
		names, err := fsx.Disk.ReadDir(dir)
		own := overlay.Find(entries, dir)
		inUse := own != nil && own.After.Mode.Exists() || staged.Holds(dir[len(top)+1:])
		stays := func(name string) bool { return !gone[dir+"/"+name] }
		if err != nil || inUse || slices.ContainsFunc(names, stays) {
			continue
		}
		gone[dir] = true
		emptied = append(
			emptied,
			overlay.Entry{Path: dir, Before: overlay.Version{Mode: fsx.Probe(dir).Mode}, Flags: overlay.Rebased},
		)
	}
	slices.Reverse(emptied)
	return overlay.Compose(switched, emptied)
}
