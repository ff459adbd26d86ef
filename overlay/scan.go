package overlay

import (
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
)

// Scanner finds out what one run changed.
type Scanner struct {
	Store   Store
	Stack   Stack    // what the run started from
	Roots   []Root   // parents first
	Scratch []string // paths in the roots whose changes don't count
	Private []string // likewise; the last part of each may be a pattern
	Hidden  []string // real paths that the task could not see
	// StandIns has, by path, what a copy holds in place of some files.
	StandIns map[string]string
	// Owners means that outside the project, who owns an entry is part of it.
	Owners bool

	// Start is an instant before the task could see any file: one with an older
	// ctime is as the task found it.
	Start int64
	// Listing, if not nil, is what the roots held when Stack was what they showed.
	Listing Listing
	// Seen holds the entries of earlier looks at this run, for their bases.
	Seen []Entry
	// Baseline, if set, tells what a real path held at Start, if it knows.
	Baseline func(path string) (Version, bool)
	// Saves, if set, tells how often the user has saved a real file since Baseline learnt what the file held.
	Saves func(path string) int
	// WasTracked, if set, tells the paths that git's index had at Start.
	WasTracked func(path string) bool
	// Removed, if set, returns the real paths whose entries the task has so far deleted or replaced.
	Removed func() map[string]bool
	// DirInode, if set, is asked which directory was at a real path at Start when Baseline can't say. 0 is no answer.
	DirInode func(path string) uint64
	// Parsed, if set, tells the real files whose bases are read again before they are stored. Those are held in memory.
	Parsed func(path string) bool
	// Fleeting, if set, tells the real files that a copy leaves out, since they would stay there for good.
	Fleeting func(path string) bool
	Progress func(done, total int)

	tree    Tree // of Stack
	loaded  bool
	history history
	walked  Listing                // nil unless a scan is making one
	removed func() map[string]bool // Removed, as of this pass
	deletes bool                   // the run has taken something out of the view
}

// ScanRunning returns the changes so far, while the task may still be running.
func (s *Scanner) ScanRunning() ([]Entry, error) {
	list, err := s.findAll("")
	if err != nil {
		return nil, err
	}
	return s.describe(list, live)
}

// Bases is a cheaper Look that doesn't read what the task wrote. fresh holds
// the entries whose base is known now and is in neither Seen nor the stack.
func (s *Scanner) Bases() (all, fresh []Entry, _ error) {
	list, err := s.findAll("")
	if err != nil {
		return nil, nil, err
	}
	all, err = s.describe(list, unread)
	for _, e := range all {
		if !e.Before.Unknown && Find(s.Seen, e.Path) == nil && Find(s.tree.Entries, e.Path) == nil {
			fresh = append(fresh, e)
		}
	}
	return all, fresh, err
}

// idle reports whether the task left an upper directory as it got it, caches aside.
func (s *Scanner) idle(root Root) (bool, error) {
	if s.wasGivenAway(root, fsx.Probe(root.Upper)) {
		return false, nil
	}
	if s.passes(root.Path) || slices.Contains(s.Scratch, root.Path) {
		list, err := s.walk(root, root.Upper, "")
		return len(list) == 0 || len(list) == 1 && list[0].st.Mode == s.RootMode(root.Path), err
	}
	st := fsx.Probe(root.Upper)
	if st.Mode != s.RootMode(root.Path) {
		return !st.Exists(), nil
	}
	names, err := fsx.Disk.ReadDir(root.Upper)
	return len(names) == 0, err
}

// RootMode is the mode that a root has in the view of the stack.
func (s *Scanner) RootMode(root string) fsx.Mode {
	for _, known := range s.Roots {
		if known.Path == root && known.Mode.Exists() {
			return known.Mode
		}
	}
	return fsx.Probe(s.topmost(root)).Mode
}

// topmost returns the directory from which a root has its looks in the view of the stack.
func (s *Scanner) topmost(root string) string {
	if lowers := s.Store.Lowers(s.Stack, root); len(lowers) > 0 {
		return lowers[0]
	}
	return root
}

// wasGivenAway reports whether the task has changed the owner of a root, and that counts.
func (s *Scanner) wasGivenAway(root Root, now fsx.Stat) bool {
	counts := s.Owners && !fsx.Within(root.Path, s.Store.Project) && !s.IsScratch(root.Path)
	return counts && now.Owner().Differs(fsx.Probe(s.topmost(root.Path)).Owner())
}

// findAll lists every root: where the task writes, or else among a layer's files.
func (s *Scanner) findAll(files string) (all []found, err error) {
	for _, root := range s.Roots {
		var list []found
		switch {
		case root.Copied:
			list, err = s.compareCopy(root, files != "")
		case files == "":
			list, err = s.compareUpper(root)
		default:
			list, err = s.walk(root, files, root.Path)
		}
		if err != nil {
			return nil, err
		}
		if len(list) == 1 && s.Listing == nil && s.rootIsAsGiven(root, list[0].st.Mode) &&
			!s.wasGivenAway(root, list[0].st) {
			continue
		}
		if len(list) > 0 && list[0].path == "/" {
			list = list[1:] // no apply could replace it
		}
		if all == nil {
			all = list
		} else {
			all = append(all, list...)
		}
	}
	slices.SortFunc(all, func(a, b found) int { return fsx.Compare(a.path, b.path) })
	return all, nil
}

// compareUpper lists what has changed in an upper directory that is still in its place.
func (s *Scanner) compareUpper(root Root) ([]found, error) {
	if s.Listing != nil {
		return s.sinceListing(root)
	}
	list, err := s.walk(root, root.Upper, "")
	for i := range list {
		s.noteWalked(&list[i])
	}
	return s.markPassages(list), err
}

func (s *Scanner) noteWalked(f *found) {
	if s.walked != nil {
		s.walked = append(s.walked, f.listed())
	}
}

// rootIsAsGiven reports whether a root's mode is the one that the task got, or the one that makeWay gives it.
func (s *Scanner) rootIsAsGiven(root Root, mode fsx.Mode) bool {
	if mode == s.RootMode(root.Path) {
		return true
	}
	return mode == fsx.Probe(root.Path).Mode|0o700 && s.passes(root.Path)
}

// reading is how much of the changed files describe reads.
type reading int

const (
	unread reading = iota
	live
	sealed
)

func (s *Scanner) loadTree() (err error) {
	if !s.loaded {
		s.tree, err = s.Store.Tree(s.Stack)
		s.loaded = err == nil
	}
	return err
}

func (s *Scanner) describe(list []found, how reading) (entries []Entry, err error) {
	if len(list) == 0 {
		return nil, nil
	}
	if err := s.loadTree(); err != nil {
		return nil, err
	}
	s.history = history{start: s.Start, roots: s.Roots, dirInode: s.dirInode}
	list, err = s.addCovered(list)
	if err != nil {
		return nil, err
	}
	s.deletes = slices.ContainsFunc(list, func(f found) bool { return !f.st.Exists() })
	if s.Removed != nil {
		s.removed = sync.OnceValue(s.Removed)
	}
	entries = make([]Entry, len(list))
	err = fsx.Parallel(len(list), func(i int) error {
		return s.describeOne(&entries[i], &list[i], how, i, len(list))
	})
	if err == nil && how != unread {
		s.doubtForeignLogs(entries)
		s.followMarkers(entries)
		noteTwins(entries, list)
	}
	return entries, err
}

// describeOne fills in the entry for f. done and total are for reporting progress.
func (s *Scanner) describeOne(e *Entry, f *found, how reading, done, total int) (err error) {
	e.Path = f.path
	if f.opaque {
		e.Flags = Opaque
	}
	if s.Hides(f.path) && !f.st.IsDir() {
		// Whatever an earlier step saw or did here, this one started from nothing.
		if was := Find(s.tree.Entries, f.path); was == nil || was.Flags&Hidden == 0 {
			e.Flags |= Hidden | Rebased
		}
	}
	if e.Flags&Rebased == 0 {
		e.Before, err = s.before(f)
	}
	if err != nil {
		return err
	}
	ownerCounts := s.Owners && !fsx.Within(f.path, s.Store.Project)
	if ownerCounts && e.Before.Mode.Exists() && !e.Before.Owner.Known {
		e.Before.Owner = fsx.Probe(f.path).Owner()
	}
	if s.Progress != nil {
		s.Progress(done, total)
	}
	if how == unread {
		e.After.Mode = f.st.Mode
		e.After.Ctime = f.st.Ctime
		return nil
	}
	e.After, err = Describe(fsx.Source{Dir: f.dir, Rel: f.rel}, f.st)
	if ownerCounts {
		e.After.Owner = f.st.Owner()
	}
	// A file that replaces another, as from sed -i, has lost its attributes by accident. An apply hands them on.
	mayHaveLostAttrs := e.After.Attrs == noAttrs && e.Before.Attrs != noAttrs && e.Before.Mode.IsRegular()
	if mayHaveLostAttrs && (e.Before.Attrs == 0 || !f.hasOrigin()) {
		e.After.Attrs = 0
	}
	e.After.Ino = 0
	e.After.Ctime = 0
	e.After.Unsealed = how == live
	if how == live && err != nil {
		e.After = e.Before // the task has moved on; the next look will tell
		return nil
	}
	return err
}

// addCovered lists as deleted all that a whiteout, a file or an opaque
// directory has taken out of the view.
func (s *Scanner) addCovered(list []found) ([]found, error) {
	has := func(path string) bool {
		_, ok := slices.BinarySearchFunc(list, path, func(f found, path string) int {
			return fsx.Compare(f.path, path)
		})
		return ok
	}
	covered := map[string]bool{}
	top := "\x00"
	for _, f := range list {
		// A copy's listing has named all that is gone from it.
		showsThrough := f.st.IsDir() && !f.opaque
		if showsThrough || f.inCopy || fsx.Beneath(f.path, top) {
			continue
		}
		top = f.path
		for _, e := range Beneath(s.tree.Entries, top) {
			if e.After.Mode.Exists() {
				covered[e.Path] = true
			}
		}
		isOutOfReach := s.tree.IsReal(top) && !s.history.dir(fsx.Parent(top)).IsDir()
		if isOutOfReach || !fsx.Probe(s.tree.Floor(top)).IsDir() {
			continue
		}
		isVisible := func(path string) bool { return s.showsFloor(path) && !s.IsScratch(path) }
		err := s.tree.walkFloor(top, isVisible, func(path string, _ fsx.Stat) {
			if isVisible(path) && Find(s.tree.Entries, path) == nil {
				covered[path] = true
			}
		})
		if err != nil {
			return nil, err
		}
	}
	var deleted []found
	for path := range covered {
		if !has(path) {
			deleted = append(deleted, found{path: path})
		}
	}
	if len(deleted) > 0 {
		list = append(list, deleted...)
		slices.SortFunc(list, func(a, b found) int { return fsx.Compare(a.path, b.path) })
	}
	return list, nil
}

// Hides reports whether the real entry at path was kept from the task.
func (s *Scanner) Hides(path string) bool {
	for _, root := range slices.Backward(s.Roots) {
		if fsx.Within(path, root.Path) {
			if root.Empty && path != root.Path && !s.passes(path) {
				return true
			}
			break
		}
	}
	return fsx.WithinAny(path, s.Hidden)
}

// showsFloor reports whether the run's view let the floor through at a path, leaving aside an entry for that path.
func (s *Scanner) showsFloor(path string) bool { return !s.Hides(path) && s.tree.ShowsFloor(path) }
