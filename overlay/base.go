package overlay

import (
	"bytes"
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
)

// before returns what the task found at a path. The layers and a base never change, so they know.
func (s *Scanner) before(f *found) (Version, error) {
	if e := Find(s.tree.Entries, f.path); e != nil {
		return e.After, nil
	}
	if e := Find(s.Seen, f.path); e != nil {
		return e.Before, nil
	}
	if !s.showsFloor(f.path) {
		return Version{}, nil
	}
	if s.tree.IsReal(f.path) {
		return s.realBefore(f)
	}
	v, err := s.tree.Version(f.path)
	if s.isRewritten(f.path, v) {
		return Version{Unknown: true}, err
	}
	return v, err
}

// isRewritten reports whether the user has written a version of a snapshot's in place. A base shares the files of
// ignored directories with the project, so that can be done. A write before the run matters only if git has come to
// track the file: the task's git would take it for an edit of the task's own, and might reset it.
func (s *Scanner) isRewritten(path string, v Version) bool {
	if !v.Mode.IsRegular() || !s.Stack[0].IsBase() || fsx.Probe(path).Ino != fsx.Probe(v.Source.File()).Ino {
		return false
	}
	isAfterBase := v.Mtime >= fsx.Probe(s.Store.Path(s.Stack[0].ID)).Mtime
	return v.Mtime >= s.Start || isAfterBase && s.WasTracked != nil && s.WasTracked(path)
}

// realBefore is before for a real file, which the user can change under the task. The rule is that ws knows every
// version which the task can have seen, or else the base is unknown. If the file has not changed since the run began,
// there is one such version.
func (s *Scanner) realBefore(f *found) (Version, error) {
	var st fsx.Stat
	if s.history.dir(fsx.Parent(f.path)).IsDir() {
		var err error
		st, err = fsx.Disk.Lstat(f.path)
		if err != nil {
			return Version{}, err
		}
	}
	if f.inCopy && !f.was.Exists() {
		return Version{}, nil
	}
	if st.IsDir() {
		return s.dirBefore(f, st), nil
	}
	untouched, doubt := s.history.untouched(f.path, st)
	if !untouched || doubt {
		return s.changedBefore(f, st, untouched), nil
	}
	v, err := Describe(fsx.Source{Rel: f.path}, st)
	if err == nil && st.IsRegular() && st.Size <= MaxText && s.Parsed != nil && s.Parsed(f.path) {
		v.Source.Data, err = v.Read() // the user may replace the file at any moment
	}
	if err != nil || fsx.Probe(f.path).Ctime > st.Ctime {
		return Version{Unknown: true}, nil
	}
	return v, nil
}

// changedBefore is realBefore for a path that may have changed since the run began. st is its metadata now.
// With looksUntouched, only a directory above the path is in doubt.
func (s *Scanner) changedBefore(f *found, st fsx.Stat, looksUntouched bool) Version {
	if s.Baseline != nil {
		if first, isKnown := s.Baseline(f.path); isKnown {
			return s.chooseSeen(f, first)
		}
	}
	if shown := s.shownDir(f); shown.Exists() {
		return Version{Mode: shown} // the user has removed or replaced it since
	}
	if !looksUntouched && !f.inCopy && f.st.IsDir() && f.hasOrigin() {
		return Version{Mode: f.st.Mode} // likewise: only a directory that was copied up has an origin
	}
	return Version{Unknown: st.Exists() || !looksUntouched && s.hadOriginal(f)}
}

// chooseSeen returns the version of a real file that the task built on. first is what the file held at the start.
func (s *Scanner) chooseSeen(f *found, first Version) Version {
	if f.inCopy || !f.st.IsRegular() || s.Saves == nil {
		return first // no save shows through a copy
	}
	saved, _, err := Real(f.path, first)
	savedText, savedIsText, _ := saved.Text()
	switch saves := s.Saves(f.path); { // asked last, so that the count has the save that was just read
	case saves == 0:
		return first
	case saves > 1 || err != nil || !saved.Mode.Exists():
		return Version{Unknown: true}
	}
	firstText, firstIsText, _ := first.Text()
	written, _ := Describe(fsx.Source{Dir: f.dir, Rel: f.rel}, f.st) // then it is no text
	writtenText, writtenIsText, _ := written.Text()
	if !firstIsText || !savedIsText || !writtenIsText || !first.Mode.Exists() {
		return first
	}
	merged, conflicts := diff.Merge(firstText, savedText, writtenText, diff.Neither)
	if conflicts > 0 || !bytes.Equal(merged, writtenText) {
		return first
	}
	saved.Mode = first.Mode
	saved.Source.Data = savedText
	return saved // the task's file has all of the save
}

// hadOriginal reports whether the task got an entry from a real one at the same path.
func (s *Scanner) hadOriginal(f *found) bool {
	if f.inCopy {
		return f.was.Exists()
	}
	// An upper file with an origin was copied up. That was from here, unless it was
	// renamed or linked: that deletes or adds a name, and changes the file after its last write.
	mayBeRenamed := f.st.Ctime != f.st.Mtime && (s.deletes || f.st.Links > 1)
	if f.st.IsRegular() && !mayBeRenamed && f.hasOrigin() {
		return true
	}
	// A file that replaces another, as with sed -i, has no origin.
	if f.st.Exists() && s.removed != nil && s.removed()[f.path] {
		return true
	}
	isSeen := s.Saves != nil && s.Saves(f.path) > 0
	return f.st.IsRegular() && (isSeen || s.WasTracked != nil && s.WasTracked(f.path))
}

func (f *found) hasOrigin() bool { return xattr(f.dir+f.rel, f.st.Mode, xattrOrigin) != nil }

// shownDir returns the mode that a directory without an entry had in the run's
// view, if something other than the real directory tells; otherwise 0.
func (s *Scanner) shownDir(f *found) fsx.Mode {
	for _, root := range s.Roots {
		if root.Path == f.path && root.Mode.Exists() {
			return root.Mode
		}
	}
	if f.inCopy && f.was.IsDir() {
		return f.was
	}
	if f.inCopy || !f.st.IsDir() {
		return 0
	}
	// A layer has the directories that lead to its files, as they were when it was made.
	if copies := s.Store.Lowers(s.Stack, f.path); len(copies) > 0 {
		return fsx.Probe(copies[0]).Mode
	}
	return 0
}

// dirBefore is before for a path that is a real directory now. Every new entry
// changes a directory's times, so they say less than a file's do. In order:
//
//	the task ends with the real mode         nothing is to be applied
//	the run or its baseline recorded it      that is the base
//	the task removed or replaced it          the real one, unless that or its mode may be newer than the run
//	it was made during the run               there was none
//	it has not changed since the start       the real one
//	it has, and the modes differ             unknown
func (s *Scanner) dirBefore(f *found, st fsx.Stat) Version {
	now := Version{Mode: st.Mode, Ino: st.Ino, Mtime: st.Mtime}
	if f.st.Mode == st.Mode {
		return now // whoever made it so, there is nothing to apply
	}
	if shown := s.shownDir(f); shown.Exists() {
		now.Mode = shown
		return now
	}
	untouched, _ := s.history.untouched(f.path, st)
	if !untouched && s.Baseline != nil {
		if v, ok := s.Baseline(f.path); ok {
			return v
		}
	}
	switch {
	case f.inCopy: // the task found a file here
		return Version{Unknown: true}
	case !f.st.IsDir() && s.history.arrived(f.path, st):
		return Version{Unknown: true}
	case !f.st.IsDir() && changedSince(st, s.Start) && st.Ctime != st.Mtime:
		return Version{Unknown: true} // the last change to it was to its metadata, as by the user's chmod
	case !f.st.IsDir():
		return now
	case st.Btime >= s.Start:
		return Version{} // both made it
	case !changedSince(st, s.Start):
		return now
	}
	now.Unknown = true
	return now
}

// arrived reports whether a directory may have been made at its path, or moved there, since the start.
func (h *history) arrived(path string, st fsx.Stat) bool {
	for dir := path; dir != "/" && !h.isRoot(dir); dir = fsx.Parent(dir) {
		if dir != path {
			st = h.dir(dir)
		}
		parentChanged := h.dir(fsx.Parent(dir)).Mtime >= h.start
		// A rename leaves the ctime later than the mtime.
		mayBeNewHere := (st.Btime == 0 || st.Btime >= h.start || st.Ctime != st.Mtime) && !h.wasThere(dir, st)
		if parentChanged && changedSince(st, h.start) && mayBeNewHere {
			return true
		}
	}
	return false
}

func (h *history) isRoot(dir string) bool {
	return slices.ContainsFunc(h.roots, func(r Root) bool { return r.Path == dir })
}

// AtStart returns what the run's view held at a path that the task left alone.
func (s *Scanner) AtStart(path string) Version {
	if s.loadTree() != nil {
		return Version{Unknown: true}
	}
	if s.history.roots == nil {
		s.history = history{start: s.Start, roots: s.Roots, dirInode: s.dirInode}
	}
	v, err := s.before(&found{path: path})
	v.Unknown = v.Unknown || err != nil
	return v
}

// Beneath returns a scanner for the ground of the same run, without the workspace's own layers.
func (s *Scanner) Beneath() *Scanner {
	ground, _ := s.Stack.Parted()
	return &Scanner{
		Store: s.Store, Stack: ground, Roots: s.Roots, Hidden: s.Hidden, Start: s.Start,
		Seen: s.Seen, Baseline: s.Baseline, DirInode: s.DirInode, WasTracked: s.WasTracked,
	}
}

// MayHaveShown reports whether a change that the user has made to a real file can have shown through to the task.
func (s *Scanner) MayHaveShown(path string) bool {
	inCopy := slices.ContainsFunc(s.Roots, func(r Root) bool { return r.Copied && fsx.Within(path, r.Path) })
	isCovered := inCopy || Find(s.tree.Entries, path) != nil || !s.tree.IsReal(path)
	return !isCovered && !s.Untouched()(path, fsx.Probe(path))
}

// dirInode returns which directory was at a real path at the start; 0 if that is not known.
func (s *Scanner) dirInode(path string) uint64 {
	for _, root := range s.Roots {
		if root.Path == path {
			return root.Inode
		}
	}
	if s.Baseline != nil {
		if v, ok := s.Baseline(path); ok && v.Mode.IsDir() {
			return v.Ino
		}
	}
	if s.DirInode != nil {
		return s.DirInode(path)
	}
	return 0
}

// history judges from timestamps what happened to real files since start.
type history struct {
	start    int64
	roots    []Root
	dirInode func(path string) uint64
	dirs     sync.Map // path → fsx.Stat
}

func (h *history) dir(path string) fsx.Stat {
	if st, ok := h.dirs.Load(path); ok {
		return st.(fsx.Stat)
	}
	st, _ := fsx.Disk.Lstat(path) // out of reach is as good as absent: the task saw nothing there either
	h.dirs.Store(path, st)
	return st
}

// Untouched returns a test of whether a real file has provably been at its path,
// unchanged, since the start. It remembers directories, so it is for one pass.
func (s *Scanner) Untouched() func(path string, st fsx.Stat) bool {
	h := &history{start: s.Start, roots: s.Roots, dirInode: s.dirInode}
	return func(path string, st fsx.Stat) bool {
		untouched, doubt := h.untouched(path, st)
		return untouched && !doubt
	}
}

// changedSince reports whether a file may have changed at or after start.
func changedSince(st fsx.Stat, start int64) bool {
	if st.Ctime%1e9 == 0 {
		return st.Ctime+2e9 >= start // a filesystem that counts in seconds
	}
	return st.Ctime >= start
}

// untouched reports whether path is as it was at the start. doubt means that a
// directory between it and its root shows no sign of having been swapped, but could have been.
func (h *history) untouched(path string, st fsx.Stat) (untouched, doubt bool) {
	dir := fsx.Parent(path)
	if !st.Exists() {
		for !h.dir(dir).IsDir() {
			dir = fsx.Parent(dir)
		}
		st = h.dir(dir) // an entry can't go without changing its directory
	}
	if changedSince(st, h.start) {
		return false, false
	}
	for ; dir != "/"; dir = fsx.Parent(dir) {
		// A rename changes the directory's ctime alone, and its new parent's too.
		if d := h.dir(dir); changedSince(d, h.start) && h.dir(fsx.Parent(dir)).Mtime >= h.start {
			if h.isRoot(dir) && h.wasThere(dir, d) {
				continue
			}
			if d.Ctime != d.Mtime || d.Btime >= h.start || h.isRoot(dir) && h.dirInode(dir) != 0 {
				return false, false
			}
			doubt = doubt || h.isInner(dir) && !h.wasThere(dir, d)
		}
	}
	return true, doubt
}

// wasThere reports whether a directory is known to be the one that was at its path at the start.
func (h *history) wasThere(dir string, st fsx.Stat) bool {
	return st.Ino != 0 && h.dirInode(dir) == st.Ino
}

// isInner reports whether dir is beneath a root, and neither is nor holds one.
func (h *history) isInner(dir string) bool {
	isBeneathRoot := slices.ContainsFunc(h.roots, func(r Root) bool { return fsx.Beneath(dir, r.Path) })
	return isBeneathRoot && !slices.ContainsFunc(h.roots, func(r Root) bool { return fsx.Within(r.Path, dir) })
}
