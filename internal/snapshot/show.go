//go:build linux

package snapshot

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// Update is what a live view is to show next.
type Update struct {
	To   overlay.Stack
	Real []string // the real paths that have changed since the last update
	// Hidden tells the real files that must not be in the view.
	Hidden func(path string) bool
}

// Showing is an Update that has been worked out.
type Showing struct {
	Update
	// Quiet must be set. It tells the paths that need neither wake the task's watchers nor get a new time.
	Quiet func(path string) bool
	// Failed is set by Show, to the paths that it could not write.
	Failed []string

	active   *Active
	repo     gitrepo.Repo
	from, to []overlay.Entry
	changed  map[string]bool // Real, and the uncovered directories
	paths    []string        // sorted; where the view may differ from what it is to show

	writer
	unsealed      map[string]bool // what the task has changed since the last checkpoint
	aboveUnsealed map[string]bool // the directories that hold those
	done          map[string]bool
	bases         []overlay.Entry
	budget        int64 // of bytes, for the content of those
}

// Plan works out at which paths an update may change the view.
func (a *Active) Plan(u Update) (*Showing, error) {
	s := &Showing{Update: u, active: a, changed: map[string]bool{}, done: map[string]bool{}, budget: 32 << 20}
	s.repo = a.workspace.Project.Repo()
	for _, path := range u.Real {
		s.changed[path] = true
	}
	var err error
	s.from, err = a.scanner.Store.Files(a.scanner.Stack)
	s.to = s.from
	if err == nil && !slices.Equal(u.To, a.scanner.Stack) {
		s.to, err = a.scanner.Store.Files(u.To)
	}
	opened := uncovered(s.from, s.to)
	for _, dir := range opened {
		s.changed[dir] = true // so that the names in it are compared
	}
	s.paths = slices.Concat(u.Real, opened, differing(s.from, s.to), differing(s.to, s.from))
	slices.SortFunc(s.paths, fsx.Compare)
	s.paths = slices.Compact(s.paths)
	return s, err
}

// uncovered returns the directories that hid the real ones' files, and no longer do.
func uncovered(from, to []overlay.Entry) (dirs []string) {
	top := "\x00"
	for i := range from {
		e := &from[i]
		if !e.After.Mode.IsDir() {
			if now := overlay.Find(to, e.Path); now != nil && now.After.Mode.IsDir() && fsx.Probe(e.Path).IsDir() {
				dirs = append(dirs, e.Path) // it was deleted or replaced, and is back
			}
			continue
		}
		if e.Flags&overlay.Opaque != 0 && !fsx.Beneath(e.Path, top) {
			now := overlay.Find(to, e.Path)
			if now == nil || now.Flags&overlay.Opaque == 0 {
				top = e.Path
			}
		}
		if fsx.Within(e.Path, top) && fsx.Probe(e.Path).IsDir() {
			dirs = append(dirs, e.Path)
		}
	}
	return dirs
}

// differing returns the paths of the files in a that b lacks, or has in another version or with a later time.
func differing(a, b []overlay.Entry) (paths []string) {
	for i := range a {
		e := &a[i]
		other := overlay.Find(b, e.Path)
		if other == nil || !other.After.Same(e.After) || isNewer(other.After, e.After) {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

func isNewer(v, than overlay.Version) bool { return v.Mode.IsRegular() && v.Mtime > than.Mtime }

// Meets reports whether the update touches any of the paths that the task has changed since the last checkpoint.
func (s *Showing) Meets(unsealed map[string]bool) bool {
	for path := range unsealed {
		at, found := slices.BinarySearchFunc(s.paths, path, fsx.Compare)
		if found || at < len(s.paths) && fsx.Beneath(s.paths[at], path) {
			return true
		}
	}
	for dir := range dirsAbove(unsealed) {
		// Comparing the names in a directory can lead to one that is not among the paths.
		_, found := slices.BinarySearchFunc(s.paths, dir, fsx.Compare)
		if (found || !unsealed[dir] && !s.leavesAlone(dir)) && !s.staysDir(dir) {
			return true
		}
	}
	return false
}

func (s *Showing) staysDir(path string) bool {
	if e := overlay.Find(s.to, path); e != nil {
		return e.After.Mode.IsDir()
	}
	return fsx.Probe(path).IsDir() && !s.Hidden(path)
}

// Show carries out the update on a paused task, whose unsealed changes it must not meet. It returns
// the view's new listing, in which those are still changes, and whether it has written anything.
// A listing that comes with an error must be recorded too: what ws has written would otherwise count as the task's.
func (s *Showing) Show(roots *fsx.Roots, scan overlay.Scan) (_ overlay.Listing, wrote bool, _ error) {
	a := s.active
	s.writer = writer{roots: roots, modes: map[string]fsx.Mode{}}
	s.unsealed = scan.Changed()
	s.aboveUnsealed = dirsAbove(s.unsealed)
	var failure, err error
	for _, path := range s.paths {
		// One path must not hold up the others.
		if err := s.show(path); err != nil {
			failure = cmp.Or(failure, err)
			s.Failed = append(s.Failed, path)
		}
	}
	failure = cmp.Or(failure, s.setModes(), a.keepShown(s.bases))
	if s.wrote {
		scan, err = a.scanner.Scan()
	}
	if err != nil {
		return nil, false, err
	}
	older, err := a.scanner.Listed()
	if err != nil {
		return nil, false, err
	}
	scan.Listing.Distrust(s.inPlace)
	return scan.Listing.Except(older, s.unsealed).DistrustingAs(older), s.wrote, failure
}

// OnlyRealFailed reports whether Show has written all that comes from the workspace's layers, and failed at real paths.
func (s *Showing) OnlyRealFailed() bool {
	isOwn := func(path string) bool { return overlay.Find(s.from, path) != nil || overlay.Find(s.to, path) != nil }
	return len(s.Failed) > 0 && !slices.ContainsFunc(s.Failed, isOwn)
}

func dirsAbove(paths map[string]bool) map[string]bool {
	dirs := map[string]bool{}
	for path := range paths {
		for dir := fsx.Parent(path); dir != "/" && !dirs[dir]; dir = fsx.Parent(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}

// Paths returns those at which the view may change, sorted.
func (s *Showing) Paths() []string { return s.paths }

// leavesAlone reports whether a path is none that ws writes in a view.
func (s *Showing) leavesAlone(path string) bool {
	scanner := s.active.scanner
	for _, root := range slices.Backward(scanner.Roots) {
		if fsx.Within(path, root.Path) {
			isScratch := func(dir string) bool { return fsx.Within(dir, root.Path) && fsx.Within(path, dir) }
			return s.unsealed[path] || s.repo.IsLock(path) || slices.ContainsFunc(scanner.Scratch, isScratch)
		}
	}
	return true
}

// show makes the view right at one path.
func (s *Showing) show(path string) error {
	if s.done[path] || s.leavesAlone(path) {
		return nil
	}
	s.done[path] = true
	if e := overlay.Find(s.to, path); e != nil && !s.hidesCopy(e) {
		was := overlay.Find(s.from, path)
		err := s.put(path, e.After, was != nil && was.After.Same(e.After) && isNewer(e.After, was.After))
		if err == nil && e.After.Mode.IsDir() && (s.changed[path] || s.hasLostReal(path)) {
			err = s.showNames(path)
		}
		return err
	}
	err := s.showReal(path)
	// A real file that can't be read is not shown. One that changes as it is read brings another update.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, overlay.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// hasLostReal reports whether the user has removed a directory that stays in the view for the task's files in it.
func (s *Showing) hasLostReal(dir string) bool {
	was := overlay.Find(s.from, dir)
	return (was == nil || was.Before.Mode.IsDir()) && !fsx.Probe(dir).IsDir()
}

// hidesCopy reports whether an entry is a version of a hidden file, from a step that could see that.
func (s *Showing) hidesCopy(e *overlay.Entry) bool {
	return e.Flags&overlay.Hidden == 0 && !e.After.Mode.IsDir() && s.active.Hides(e.Path)
}

func (s *Showing) showReal(path string) error {
	if s.Hidden(path) || s.isCovered(path) {
		return s.put(path, overlay.Version{}, false)
	}
	st := fsx.Probe(path)
	if !st.Exists() && overlay.Find(s.from, path) == nil && s.repo.KindAt(path) == gitdir.Object {
		return nil // the task's refs may still need an object that the user's git gc has removed
	}
	seen, err := s.roots.Lstat(path)
	if err != nil {
		return ignoreMounts(err)
	}
	wakes := s.changed[path] && !s.Quiet(path)
	showsThrough := st.IsRegular() && seen.Mode == st.Mode && seen.Ctime == st.Ctime && seen.Mtime == st.Mtime
	if showsThrough && (!wakes || st.Size > overlay.MaxText) {
		return nil
	}
	if st.Exists() && !st.IsRegular() && !st.IsDir() && !st.IsLink() {
		return nil
	}
	real, _, err := overlay.Real(path, overlay.Version{})
	if err == nil && real.Mode.IsRegular() && real.Size <= min(s.budget, overlay.MaxText) {
		// The next save can come before this version is stored as the base.
		var data []byte
		data, err = real.Read()
		real.Source.Data = data
	}
	if err == nil {
		err = s.put(path, real, wakes && (showsThrough || !st.IsRegular()))
	}
	if err != nil {
		return err
	}
	s.noteBase(path, real)
	if st.IsDir() {
		return s.showNames(path)
	}
	return nil
}

// isCovered reports whether the layers hide a real directory above a path.
func (s *Showing) isCovered(path string) bool {
	for dir := fsx.Parent(path); dir != "/"; dir = fsx.Parent(dir) {
		if e := overlay.Find(s.to, dir); e != nil && (!e.After.Mode.IsDir() || e.Flags&overlay.Opaque != 0) {
			return true
		}
	}
	return false
}

// showNames shows the entries that only one of a real directory and the view's has.
func (s *Showing) showNames(dir string) error {
	real, _ := fsx.Disk.ReadDir(dir) // what can't be listed is not shown
	seen, err := s.roots.ReadDir(dir)
	if st, _ := s.roots.Lstat(dir); errors.Is(err, unix.ENOENT) && st.IsDir() {
		return staleError(dir)
	}
	if err != nil || s.active.Hides(dir) {
		return nil // the task can't list it either
	}
	for _, name := range slices.Concat(real, seen) {
		_, isReal := slices.BinarySearch(real, name)
		_, isSeen := slices.BinarySearch(seen, name)
		path := dir + "/" + name
		e := overlay.Find(s.to, path)
		if isReal == isSeen || e != nil && !(e.After.Mode.IsDir() && s.hasLostReal(path)) {
			continue
		}
		if err := s.show(path); err != nil {
			return err
		}
	}
	return nil
}

// put has the view hold v, with a directory for it. With wake, it is written even if it is there already.
func (s *Showing) put(path string, v overlay.Version, wake bool) error {
	parent, err := s.roots.Lstat(fsx.Parent(path))
	if err == nil && !parent.IsDir() && v.Mode.Exists() {
		err = s.show(fsx.Parent(path))
	}
	if err != nil && !slices.ContainsFunc(s.active.scanner.Roots, func(r overlay.Root) bool { return r.Path == path }) {
		return ignoreMounts(err)
	}
	if !v.Mode.IsDir() && s.aboveUnsealed[path] {
		return nil // the user has removed it since the plan was made, which brings another update
	}
	// An index keeps its time, by which git knows which entries to doubt.
	if v.Mode.IsRegular() && !s.Quiet(path) && s.repo.KindAt(path) != gitdir.State {
		v.Mtime = 0 // the present, so that a build notices
	}
	return ignoreMounts(s.write(path, v, wake))
}

// ignoreMounts passes over a path on which the sandbox has something else, such as a shared directory.
func ignoreMounts(err error) error {
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EBUSY) {
		return nil
	}
	return err
}

// noteBase remembers that the view has the real file, which is no change of the task's.
func (s *Showing) noteBase(path string, real overlay.Version) {
	s.budget -= real.Size
	if s.budget < 0 && s.repo.KindAt(path) != gitdir.State {
		real.Source = fsx.Source{} // if both then change it, that is a conflict
	}
	s.bases = append(s.bases, overlay.Entry{Path: path, Before: real, After: overlay.Version{Mode: real.Mode}})
}
