package overlay

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ws/ws/internal/base/fsx"
)

// Root is a directory that a task can write to, such as the project or home.
type Root struct {
	Path   string   // the real directory
	Upper  string   // the overlay's upper directory, or with Copied a copy of all of Path
	Copied bool     // the root is a copy, and not an overlay
	Empty  bool     // the task saw nothing of the real directory
	Mode   fsx.Mode // the directory's mode as the task got it; 0 if that was not recorded
	Inode  uint64   // the real directory's inode when the run began; 0 if that was not recorded
}

// found is an entry of an upper directory or copy that differs from what the task started with.
type found struct {
	path   string
	dir    string // the entry is at dir+rel
	rel    string
	st     fsx.Stat // zero for a deletion
	opaque bool

	isOnlyParent bool     // the directory has not changed, and is listed only as the parent of a change
	isSkipped    bool     // the contents of the directory were not looked at
	inCopy       bool     // the root is copied, so that its rows give the field was
	was          fsx.Mode // what the task found here
}

func byPath(a, b found) int { return fsx.Compare(a.path, b.path) }

// Scanner finds out what one run has changed, and turns the changes into entries and layers. The caller fills in the
// exported fields from the run's record. Every function field may be nil.
type Scanner struct {
	Store   Store
	Stack   Stack    // the layers that the run started from
	Roots   []Root   // parents first
	Scratch []string // paths in the roots whose changes don't count, such as caches
	Private []string // like Scratch, but the last part of each path may be a pattern
	Hidden  []string // real paths that the task could not see
	// StandIns holds, by path, the content that a copied root has in place of a file's real content.
	StandIns map[string]string
	// Owners means that a change of owner counts as a change, for paths outside the project.
	Owners bool

	// Start is an instant before the task could see any file. A real file with an older ctime is as the task found it.
	Start int64
	// Listing is what the roots held at an instant when the view was exactly Stack. If it is nil, changes count from
	// the start of the run.
	Listing Listing
	// Seen holds the entries that earlier scans of this run have stored. Their bases are used again.
	Seen []Entry
	// Baseline returns what a real path held at Start, and whether that is known.
	Baseline func(path string) (Version, bool)
	// Saves returns how often the user has saved a real file since Baseline learnt what the file held.
	Saves func(path string) int
	// MayHaveLost reports whether the user may have deleted a real file since Start. If it is nil, any file may be so.
	MayHaveLost func(path string) bool
	// WasTracked reports whether git's index had a path at Start.
	WasTracked func(path string) bool
	// Removed returns the real paths that the task has deleted or replaced so far.
	Removed func() map[string]bool
	// DirInode returns the inode of the directory that was at a real path at Start, or 0 if that is not known. It is
	// asked when Baseline can't say.
	DirInode func(path string) uint64
	// Parsed reports whether the base of a real file will be read again before it is stored. Such a base is held in
	// memory.
	Parsed func(path string) bool
	// Fleeting reports whether a real file is short-lived, as git's locks are. A copied root leaves such a file out,
	// since the file would stay in the copy for good.
	Fleeting func(path string) bool
	// Progress is called from any goroutine while files are copied or read.
	Progress func(done, total int)

	tree    Tree // of Stack
	loaded  bool
	history history
	walked  Listing                // the listing that Scan is making; nil at other times
	skip    func(dir string) bool  // the argument of Scan; nil at other times
	skipped []string               // the directories that skip has accepted
	removed func() map[string]bool // Removed, as of this pass
	held    atomic.Int64           // the bytes of bases that this pass has asked to hold in memory
	deletes bool                   // the run has taken something out of the view
}

// ScanRunning returns the entries for the changes so far, while the task may still be running. The After versions are
// Unsealed.
func (s *Scanner) ScanRunning() ([]Entry, error) {
	list, err := s.findAll("")
	if err != nil {
		return nil, err
	}
	return s.describe(list, running)
}

// Running is ScanRunning for the changes that a scan has already found.
func (s *Scanner) Running(scan Scan) ([]Entry, error) { return s.describe(scan.found, running) }

// Bases is a cheaper ScanRunning that doesn't read the files which the task wrote. fresh holds the entries whose base
// is known, and is not yet recorded in Seen or in the stack.
func (s *Scanner) Bases() (all, fresh []Entry, _ error) {
	list, err := s.findAll("")
	if err != nil {
		return nil, nil, err
	}
	all, err = s.describe(list, unread)
	for _, e := range all {
		if !e.Before.Unknown && Find(s.Seen, e.Path) == nil && s.tree.find(e.Path) == nil {
			fresh = append(fresh, e)
		}
	}
	return all, fresh, err
}

// isUnwritten reports whether the task left an upper directory as it got the directory, apart from scratch paths.
func (s *Scanner) isUnwritten(root Root) (bool, error) {
	if s.hasNewOwner(root, fsx.Probe(root.Upper)) {
		return false, nil
	}
	if s.leadsToSkipped(root.Path) || slices.Contains(s.Scratch, root.Path) {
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

// RootMode returns the mode that the directory root has in the view of the stack.
func (s *Scanner) RootMode(root string) fsx.Mode {
	for _, known := range s.Roots {
		if known.Path == root && known.Mode.Exists() {
			return known.Mode
		}
	}
	return fsx.Probe(s.topmost(root)).Mode
}

// topmost returns the directory that gives root its mode and owner in the view of the stack.
func (s *Scanner) topmost(root string) string {
	if lowers := s.Store.Lowers(s.Stack, root); len(lowers) > 0 {
		return lowers[0]
	}
	return root
}

// hasNewOwner reports whether the task has changed the owner of a root whose owner counts.
func (s *Scanner) hasNewOwner(root Root, now fsx.Stat) bool {
	counts := s.Owners && !fsx.Within(root.Path, s.Store.Project) && !s.IsScratch(root.Path)
	return counts && now.Owner().Differs(fsx.Probe(s.topmost(root.Path)).Owner())
}

// findAll lists the changes in every root, sorted. If files is not "", the upper directories have been moved to that fs
// directory of a layer.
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
			!s.hasNewOwner(root, list[0].st) {
			continue
		}
		if len(list) > 0 && list[0].path == "/" {
			list = list[1:] // no apply could replace it
		}
		if all == nil {
			all = list // spares copying what is usually the longest list
		} else {
			all = append(all, list...)
		}
	}
	slices.SortFunc(all, byPath)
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
	return s.markParents(list), err
}

func (s *Scanner) noteWalked(f *found) {
	if s.walked != nil {
		s.walked = append(s.walked, f.listed())
	}
	if f.isSkipped {
		s.skipped = append(s.skipped, f.path)
	}
}

// rootIsAsGiven reports whether a root's mode is the mode that the task got, or the mode that makeParents gives the
// root.
func (s *Scanner) rootIsAsGiven(root Root, mode fsx.Mode) bool {
	if mode == s.RootMode(root.Path) {
		return true
	}
	return mode == fsx.Probe(root.Path).Mode|0o700 && s.leadsToSkipped(root.Path)
}

// reading says whether and when describe reads the changed files.
type reading int

const (
	unread  reading = iota // the files are not read
	running                // the files are read while the task may be writing them
	sealed                 // the files are read, and nothing is writing them
)

func (s *Scanner) loadTree() (err error) {
	if !s.loaded {
		s.tree, err = s.Store.lazyTree(s.Stack)
		s.loaded = err == nil
	}
	return err
}

// describe turns what a scan has found into entries, each with its base.
func (s *Scanner) describe(list []found, how reading) (entries []Entry, err error) {
	if len(list) == 0 {
		return nil, nil
	}
	if err := s.loadTree(); err != nil {
		return nil, err
	}
	s.history = history{start: s.Start, roots: s.Roots, dirInode: s.dirInode}
	s.held.Store(0)
	list, err = s.addCovered(list)
	if err != nil {
		return nil, err
	}
	s.deletes = slices.ContainsFunc(list, func(f found) bool { return !f.st.Exists() })
	if s.Removed != nil {
		s.removed = sync.OnceValue(s.Removed)
	}
	entries = make([]Entry, len(list))
	err = fsx.InBatches(len(list), func(start, end int) (err error) {
		if s.Progress != nil {
			s.Progress(start, len(list))
		}
		var disk fsx.Neighbours
		defer disk.Close()
		for i := start; i < end && err == nil; i++ {
			err = s.describeOne(&disk, &entries[i], &list[i], how)
		}
		return err
	})
	if err == nil && how != unread {
		s.forgetBasesOfUsersLogs(entries)
		s.markCopiedMarkers(entries)
		noteTwins(entries, list)
	}
	return entries, cmp.Or(err, s.tree.lookup.Err())
}

// describeOne fills in the entry for f.
func (s *Scanner) describeOne(disk fsx.FS, e *Entry, f *found, how reading) (err error) {
	e.Path = f.path
	if f.opaque {
		e.Flags = Opaque
	}
	if s.Hides(f.path) && !f.st.IsDir() {
		// Whatever an earlier step saw or did here, this one started from nothing.
		if was := s.tree.find(f.path); was == nil || was.Flags&Hidden == 0 {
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
	if how == unread {
		e.After.Mode = f.st.Mode
		e.After.Ctime = f.st.Ctime
		return nil
	}
	e.After, err = describeOn(disk, fsx.Source{Dir: f.dir, Rel: f.rel}, f.st)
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
	e.After.Unsealed = how == running
	if how == running && err != nil {
		e.After = e.Before // the task has moved on; the next scan will tell
		return nil
	}
	return err
}

// addCovered lists as deleted all that a whiteout, a file or an opaque
// directory has taken out of the view.
func (s *Scanner) addCovered(list []found) ([]found, error) {
	covered := map[string]bool{}
	top := "\x00"
	for _, f := range list {
		// A copy's listing has named all that is gone from it.
		showsThrough := f.st.IsDir() && !f.opaque
		if showsThrough || f.inCopy || fsx.Beneath(f.path, top) {
			continue
		}
		top = f.path
		for _, e := range s.tree.lookup.Beneath(top) {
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
			if isVisible(path) && s.tree.find(path) == nil {
				covered[path] = true
			}
		})
		if err != nil {
			return nil, err
		}
	}
	var deleted []found
	for path := range covered {
		if _, isListed := slices.BinarySearchFunc(list, found{path: path}, byPath); !isListed {
			deleted = append(deleted, found{path: path})
		}
	}
	if len(deleted) > 0 {
		list = append(list, deleted...)
		slices.SortFunc(list, byPath)
	}
	return list, nil
}

// Hides reports whether the real file at path was hidden from the task.
func (s *Scanner) Hides(path string) bool {
	for _, root := range slices.Backward(s.Roots) {
		if fsx.Within(path, root.Path) {
			if root.Empty && path != root.Path && !s.leadsToSkipped(path) {
				return true
			}
			break
		}
	}
	return fsx.WithinAny(path, s.Hidden)
}

// showsFloor reports whether the run's view let the floor through at a path, leaving aside an entry for that path.
func (s *Scanner) showsFloor(path string) bool { return !s.Hides(path) && s.tree.ShowsFloor(path) }
