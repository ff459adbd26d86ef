package overlay

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
)

// before returns the base of a path: what the task found there. Layers and full copies never change, so only a real
// file needs any judgement.
func (s *Scanner) before(f *found) (Version, error) {
	if e := s.tree.find(f.path); e != nil {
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

// isRewritten reports whether the user has written in place to v, a file of a snapshot. That can happen because a full
// copy shares the files of ignored directories with the project. A write before the run matters only if git has come to
// track the file: the task's git would take the write for an edit of the task's own, and might reset the file.
func (s *Scanner) isRewritten(path string, v Version) bool {
	if !v.Mode.IsRegular() || !s.Stack[0].IsFullCopy() || fsx.Probe(path).Ino != fsx.Probe(v.Source.File()).Ino {
		return false
	}
	isAfterCopy := v.Mtime >= fsx.Probe(s.Store.Path(s.Stack[0].ID)).Mtime
	return v.Mtime >= s.Start || isAfterCopy && s.WasTracked != nil && s.WasTracked(path)
}

// realBefore returns the base of a real file, which the user can change while the task runs. The rule is that ws knows
// every version which the task can have seen, or else the base is Unknown. If the file has not changed since the run
// began, there is one such version.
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
	if !st.Exists() {
		return Version{}, nil
	}
	v, err := s.describeBase(f, st)
	if now := fsx.Probe(f.path); now.Ctime != st.Ctime && now.Exists() {
		return s.changedBefore(f, now, false), nil // saved while it was being read
	}
	if err != nil {
		return Version{Unknown: true}, nil
	}
	return v, nil
}

// heldBudget bounds the bytes of bases that one scan holds in memory.
const heldBudget = 64 << 20

// describeBase is Describe for the real file at the path of f, whose metadata is st. The user may save the file at any
// moment, and a base without content can only give a conflict. So content that may be merged is read once, and held in
// memory until a manifest has it.
func (s *Scanner) describeBase(f *found, st fsx.Stat) (Version, error) {
	source := fsx.Source{Rel: f.path}
	if !st.IsRegular() || st.Size > MaxText {
		return Describe(source, st)
	}
	isParsed := s.Parsed != nil && s.Parsed(f.path)
	if !isParsed && (!f.st.IsRegular() || s.held.Add(st.Size) > heldBudget) {
		return Describe(source, st)
	}
	return describeHeld(source, st)
}

// changedBefore returns the base of a real path that may have changed since the run began. st is the path's metadata
// now. With looksUntouched, only a directory above the path is in doubt.
func (s *Scanner) changedBefore(f *found, st fsx.Stat, looksUntouched bool) Version {
	if s.Baseline != nil {
		if first, isKnown := s.Baseline(f.path); isKnown {
			return s.chooseSeen(f, first)
		}
	}
	if shown := s.shownDir(f); shown.Exists() {
		return Version{Mode: shown} // the user has removed or replaced it since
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
	written, _ := Describe(fsx.Source{Dir: f.dir, Rel: f.rel}, f.st) // an unreadable file counts as no text
	writtenText, writtenIsText, _ := written.Text()
	if !firstIsText || !savedIsText || !writtenIsText || !first.Mode.Exists() {
		return first
	}
	if !diff.BuildsOn(firstText, savedText, writtenText) {
		return first
	}
	saved.Mode = first.Mode
	saved.Source.Data = savedText
	return saved // the task's file has all of the save
}

// hadOriginal reports whether there is a sign that the task found a real file at the path of f.
func (s *Scanner) hadOriginal(f *found) bool {
	if f.inCopy {
		return f.was.Exists()
	}
	if s.MayHaveLost != nil && !s.MayHaveLost(f.path) {
		return false // it is absent now, and so it has been all along
	}
	if f.st.IsDir() && f.hasOrigin() {
		return true // whether the task changed its mode can't be told any more
	}
	// A file that was copied up came from here, unless it was renamed or linked: that deletes or adds a name, and
	// changes the file after its last write.
	mayBeRenamed := f.st.Ctime != f.st.Mtime && (s.deletes || f.st.Links > 1)
	if f.st.IsRegular() && !mayBeRenamed && (f.hasOrigin() || f.looksCopiedUp()) {
		return true
	}
	// A file that replaces another, as with sed -i, has no origin.
	if f.st.Exists() && s.removed != nil && s.removed()[f.path] {
		return true
	}
	isSeen := s.Saves != nil && s.Saves(f.path) > 0
	return f.st.IsRegular() && (isSeen || s.WasTracked != nil && s.WasTracked(f.path))
}

// hasOrigin reports whether overlayfs has marked f as copied up from a lower layer.
func (f *found) hasOrigin() bool { return xattr(f.dir+f.rel, f.st.Mode, xattrOrigin) != nil }

// looksCopiedUp reports whether a file without an origin has the times of a copy. A mount goes on showing a file that
// the user has deleted, and overlayfs records no origin when it copies such a file up. But a copy has the original's
// access time and leaves its directory's time alone, so one of those is older than the copy's birth.
func (f *found) looksCopiedUp() bool {
	file := f.dir + f.rel
	dir := fsx.Probe(fsx.Parent(file))
	holdsCopies := xattr(fsx.Parent(file), dir.Mode, xattrImpure) != nil
	var st unix.Stat_t
	if !holdsCopies || unix.Lstat(file, &st) != nil || f.hasOrigin() {
		return false
	}
	return min(st.Atim.Nano(), dir.Mtime) < f.st.Btime
}

// shownDir returns the mode that a directory without an entry had in the run's view, according to the root's record,
// the copy's rows or a layer. It returns 0 if only the real directory could tell.
func (s *Scanner) shownDir(f *found) fsx.Mode {
	for _, root := range s.Roots {
		if root.Path != f.path || !root.Mode.Exists() {
			continue
		}
		if row := s.Listing.find(f.path); row != nil {
			return row.mode // ws may have changed it since the run began, as by a discard
		}
		return root.Mode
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

// dirBefore returns the base of a path that is a real directory now. Every new entry changes a directory's times, so
// those times say less than a file's do. The first case that holds gives the base:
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

// AtStart returns what the run's view held, when the run began, at a path that the task has not changed. The result is
// Unknown if that can't be told any more.
func (s *Scanner) AtStart(path string) Version {
	if s.loadTree() != nil {
		return Version{Unknown: true}
	}
	if s.history.roots == nil {
		s.history = history{start: s.Start, roots: s.Roots, dirInode: s.dirInode}
	}
	v, err := s.before(&found{path: path})
	v.Unknown = v.Unknown || err != nil || s.tree.lookup.Err() != nil
	return v
}

// Beneath returns a scanner for the same run whose stack has only the ground layers, and none of the workspace's own.
func (s *Scanner) Beneath() *Scanner {
	ground, _ := s.Stack.Parted()
	return &Scanner{
		Store: s.Store, Stack: ground, Roots: s.Roots, Hidden: s.Hidden, Start: s.Start,
		Seen: s.Seen, Baseline: s.Baseline, DirInode: s.DirInode, WasTracked: s.WasTracked,
	}
}

// MayHaveShown reports whether the task may have seen a change that the user made to the real file at path during the
// run.
func (s *Scanner) MayHaveShown(path string) bool {
	inCopy := slices.ContainsFunc(s.Roots, func(r Root) bool { return r.Copied && fsx.Within(path, r.Path) })
	isCovered := inCopy || s.tree.find(path) != nil || !s.tree.IsReal(path)
	return !isCovered && !s.Untouched()(path, fsx.Probe(path))
}

// dirInode returns the inode of the directory that was at a real path when the run began, or 0 if that is not known.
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
