package backend

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// Update says what the view of a paused task is to show next.
type Update struct {
	To overlay.Stack // the workspace's layers, and those of git's state
	// Under is the ground beneath To. If it is empty, the view gets the real files.
	Under overlay.Stack
	Real  []string // the real paths that have changed since the last update
	Also  []string // the paths at which the ground has changed
	// Hidden reports whether a real file must stay out of the view.
	Hidden func(path string) bool
	// DropsWork means that the user has asked to throw work away. Without that, the deletion of a file waits
	// while the task has the file open for writing, or the task's next write would go to a file with no name.
	DropsWork bool
}

// Showing is an Update whose paths have been worked out. Active.Plan makes a Showing, and Show carries it out.
type Showing struct {
	Update
	// Quiet must be set before Show. It reports whether a path needs neither to wake the task's file watchers nor to
	// get a new time.
	Quiet func(path string) bool
	// Failed is set by Show, to the paths that it could not write.
	Failed []string
	// Stale is set by Show, to the directories that the user has deleted and that the task keeps in the view.
	Stale []string
	// Taken is set by Show, to the real files that it has written into the view. Those files are part of the run's
	// ground from then on.
	Taken []overlay.Entry

	repo         gitrepo.Repo
	from, to     *overlay.Lookup
	under        overlay.Tree
	isOnSnapshot bool
	changed      map[string]bool // Real, and the uncovered directories
	paths        []string        // sorted; where the view may differ from what it is to show

	writer
	unsealed      map[string]bool // what the task has changed since the last checkpoint
	skipped       map[string]bool // the directories that may hold more such changes
	aboveUnsealed map[string]bool // the directories above those two
	done          map[string]bool
	copier        *ground.Copier
	saves         []hunk
}

// Plan works out the paths at which an update may change the view. It writes nothing.
func (a *Active) Plan(u Update) (*Showing, error) {
	s := &Showing{Update: u, writer: writer{active: a}, changed: setOf(u.Real), done: map[string]bool{}}
	s.repo = a.workspace.Project.Repo()
	shownGround, shown := a.scanner.Stack.Parted()
	s.isOnSnapshot = ground.Ground{Layers: shownGround}.IsSnapshot()
	layers := a.scanner.Store
	var errs [3]error
	s.from, errs[0] = layers.Lookup(shown)
	s.to, errs[1] = layers.Lookup(u.To)
	s.under, errs[2] = layers.Tree(u.Under)
	apart, err := layers.Apart(shown, u.To)
	if err := cmp.Or(cmp.Or(errs[:]...), err); err != nil {
		return nil, err
	}
	for _, path := range u.Also {
		// A directory of objects that the task has made hides the real one, so the names in both must be compared.
		s.changed[path] = s.changed[path] || s.repo.KindAt(path) == gitdir.Object
	}
	opened := s.uncovered(apart)
	for _, dir := range opened {
		s.changed[dir] = true // so that the names in it are compared
	}
	s.paths = slices.Concat(u.Real, u.Also, opened, slices.DeleteFunc(apart, s.keeps))
	s.paths = slices.AppendSeq(s.paths, maps.Keys(a.notedWrites()))
	slices.SortFunc(s.paths, fsx.Compare)
	s.paths = slices.Compact(s.paths)
	return s, s.readError()
}

// readError returns the error, if a part of the layers could not be read and so has looked empty.
func (s *Showing) readError() error { return cmp.Or(s.from.Err(), s.to.Err()) }

// uncovered returns the directories that hide the ground's files before the update, and not after it. apart has the
// paths at which the layers can differ.
func (s *Showing) uncovered(apart []string) (dirs []string) {
	isOpaque := func(e *overlay.Entry) bool { return e != nil && e.Flags&overlay.Opaque != 0 }
	top := "\x00"
	for _, path := range apart {
		was, now := s.from.Find(path), s.to.Find(path)
		switch {
		case was == nil:
		case !was.After.Mode.IsDir():
			if now != nil && now.After.Mode.IsDir() {
				dirs = append(dirs, path) // the directory was deleted or replaced, and is back
			}
		case isOpaque(was) && !isOpaque(now) && !fsx.Beneath(path, top):
			top = path
			dirs = append(dirs, path)
			for _, e := range s.from.Beneath(path) {
				if e.After.Mode.IsDir() {
					dirs = append(dirs, e.Path)
				}
			}
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !s.under.Mode(dir).IsDir() })
}

// keeps reports whether the layers have the same version at path before and after the update, and with the same time.
func (s *Showing) keeps(path string) bool {
	was, now := s.from.Find(path), s.to.Find(path)
	if was == nil || now == nil {
		return was == now
	}
	return was.After.Same(now.After) && !isNewer(was.After, now.After) && !isNewer(now.After, was.After)
}

func isNewer(v, than overlay.Version) bool { return v.Mode.IsRegular() && v.Mtime > than.Mtime }

// Meets reports whether the update touches any path in unsealed, which holds the task's changes since the last
// checkpoint.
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

// Reaches reports whether the update can change anything in a directory that a scan has skipped.
func (s *Showing) Reaches(scan overlay.Scan) bool {
	unsealed, skipped := scan.Changed(), setOf(scan.Skipped)
	for dir := range skipped {
		at, _ := slices.BinarySearchFunc(s.paths, dir, fsx.Compare)
		if at < len(s.paths) && fsx.Within(s.paths[at], dir) {
			return true
		}
	}
	// Comparing the names in a directory leads into those that have gone.
	maps.Copy(skipped, dirsAbove(skipped))
	for dir := range skipped {
		if !unsealed[dir] && !s.leavesAlone(dir) && (!s.staysDir(dir) || s.to.Find(dir) != nil && s.hasLostReal(dir)) {
			return true
		}
	}
	return false
}

func setOf(paths []string) map[string]bool {
	set := map[string]bool{}
	for _, path := range paths {
		set[path] = true
	}
	return set
}

func (s *Showing) staysDir(path string) bool {
	if e := s.to.Find(path); e != nil {
		return e.After.Mode.IsDir()
	}
	return s.under.Mode(path).IsDir() && !s.Hidden(path)
}

// Show carries out the update. The task must be paused, and the update must neither meet the task's changes in scan
// nor reach what scan has skipped. Show returns the view's new listing, from which those changes still differ, and
// whether it has written anything.
//
// A listing that comes with an error must be recorded too, or what ws has written would count as the task's change.
func (s *Showing) Show(
	roots *fsx.Roots, scan overlay.Scan, copier *ground.Copier,
) (_ overlay.Listing, wrote bool, _ error) {
	a := s.active
	s.copier = copier
	s.writer = writer{active: a, roots: roots, dropsWork: s.DropsWork, modes: map[string]fsx.Mode{}}
	s.unsealed = scan.Changed()
	s.skipped = setOf(scan.Skipped)
	s.aboveUnsealed = dirsAbove(s.unsealed)
	maps.Copy(s.aboveUnsealed, dirsAbove(s.skipped))
	var failure, err error
	for _, path := range s.paths {
		// One path must not hold up the others.
		if err := s.show(path); err != nil {
			failure = cmp.Or(failure, err)
			s.Failed = append(s.Failed, path)
			if dir, isStale := errors.AsType[staleError](err); isStale {
				s.Stale = append(s.Stale, string(dir))
			}
		}
	}
	if a.run.Runtime == policy.GVisor {
		failure = cmp.Or(failure, s.renewListings(slices.DeleteFunc(slices.Clone(s.paths), s.leavesAlone)))
	}
	overlay.Sort(s.Taken)
	failure = cmp.Or(failure, s.setModes(), a.noteSaves(s.saves))
	if len(s.written) > 0 {
		scan, err = a.scanner.Scan(func(dir string) bool { return s.skipped[dir] })
	}
	if err != nil {
		return nil, false, err
	}
	older, err := a.scanner.Listed()
	if err != nil {
		return nil, false, err
	}
	scan.Listing.Distrust(s.inPlace)
	return scan.Listing.Except(older, s.unsealed).DistrustingAs(older), len(s.written) > 0, failure
}

// Noticeable returns the paths that Show has changed and that are to wake the task's file watchers, parents first.
func (s *Showing) Noticeable() []string { return slices.DeleteFunc(slices.Clone(s.written), s.Quiet) }

// TakenSince returns the paths in Taken at which the user may have changed the real file since an instant.
func (s *Showing) TakenSince(instant int64) (paths []string) {
	for _, e := range s.Taken {
		changed := e.After.Ctime
		if !e.After.Mode.Exists() {
			changed = fsx.Probe(fsx.Parent(e.Path)).Ctime
		}
		if changed >= instant && !e.After.Mode.IsDir() {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// OnlyRealFailed reports whether Show has failed at some paths, but has written everything that comes from the
// workspace's layers.
func (s *Showing) OnlyRealFailed() bool {
	isOwn := func(path string) bool { return s.from.Find(path) != nil || s.to.Find(path) != nil }
	return len(s.Failed) > 0 && !slices.ContainsFunc(s.Failed, isOwn) && s.readError() == nil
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

// Paths returns the paths at which the view may change, sorted.
func (s *Showing) Paths() []string { return s.paths }

// leavesAlone reports whether ws must not write a path in the view: the path is outside every root, or is a scratch
// path, a lock of git's, an unsealed change or a directory that may hold one.
func (s *Showing) leavesAlone(path string) bool {
	scanner := s.active.scanner
	for _, root := range slices.Backward(scanner.Roots) {
		if fsx.Within(path, root.Path) {
			isScratch := func(dir string) bool { return fsx.Within(dir, root.Path) && fsx.Within(path, dir) }
			isTasks := s.unsealed[path] || s.skipped[path]
			return isTasks || s.repo.IsLock(path) || slices.ContainsFunc(scanner.Scratch, isScratch)
		}
	}
	return true
}

// show updates the view at one path.
func (s *Showing) show(path string) error {
	if s.done[path] || s.leavesAlone(path) {
		return nil
	}
	s.done[path] = true
	if e := s.to.Find(path); e != nil && !s.hidesCopy(e) {
		was := s.from.Find(path)
		err := s.put(path, e.After, was != nil && was.After.Same(e.After) && isNewer(e.After, was.After))
		if err == nil && s.changed[path] && s.isTaken(path) && !s.Hidden(path) {
			// The ground must be up to date beneath the task's files too, since a workspace may come to stand on it.
			_, _ = s.take(path) // if a save is under way, another update follows
		}
		if err == nil && e.After.Mode.IsDir() && (s.changed[path] || s.hasLostReal(path)) {
			err = s.showNames(path)
		}
		return err
	}
	err := s.showGround(path)
	// A real file that can't be read is not shown. One that changes as it is read brings another update.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, overlay.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// hasLostReal reports whether the user has removed a directory that stays in the view for the task's files in it.
func (s *Showing) hasLostReal(dir string) bool {
	was := s.from.Find(dir)
	return (was == nil || was.Before.Mode.IsDir()) && !s.under.Mode(dir).IsDir()
}

// hidesCopy reports whether an entry must stay out of the view, because it is a version of a hidden file from a step
// that could see the file.
func (s *Showing) hidesCopy(e *overlay.Entry) bool {
	return e.Flags&overlay.Hidden == 0 && !e.After.Mode.IsDir() && s.active.Hides(e.Path)
}

// showGround is show for a path that the workspace's layers say nothing of.
func (s *Showing) showGround(path string) error {
	if s.Hidden(path) || !s.to.ShowsFloor(path) {
		return s.put(path, overlay.Version{}, false)
	}
	st := fsx.Probe(path)
	if !st.Exists() && s.from.Find(path) == nil && s.repo.KindAt(path) == gitdir.Object {
		return nil // the task's refs may still need an object that the user's git gc has removed
	}
	seen, err := s.roots.Lstat(path)
	if err != nil {
		return ignoreMounts(err)
	}
	isReal := s.under.Locate(path) == path
	wakes := s.changed[path] && !s.Quiet(path)
	showsThrough := st.IsRegular() && seen.Mode == st.Mode && seen.Ctime == st.Ctime && seen.Mtime == st.Mtime
	isOdd := st.Exists() && !st.IsRegular() && !st.IsDir() && !st.IsLink()
	if isReal && (isOdd || showsThrough && (!wakes || st.Size > overlay.MaxText)) {
		return nil
	}
	var v overlay.Version
	if isReal && s.isTaken(path) {
		v, err = s.take(path)
	} else {
		v, err = s.under.Version(path)
	}
	if err != nil {
		return err
	}
	if err := s.put(path, v, wakes && (showsThrough || isReal && !st.IsRegular())); err != nil {
		s.Taken = slices.DeleteFunc(s.Taken, func(e overlay.Entry) bool { return e.Path == path })
		return err
	}
	if v.Mode.IsDir() {
		return s.showNames(path)
	}
	return nil
}

// isTaken reports whether a path comes from the real file, and then joins the run's ground.
func (s *Showing) isTaken(path string) bool {
	root := s.active.workspace.Project.Root
	isOfGit := s.repo.KindAt(path) == gitdir.Object
	if s.isOnSnapshot {
		common := s.repo.CommonIn(root)
		isOfGit = common != "" && fsx.Within(path, common) // the mirror has those
	}
	return s.under.Locate(path) == path && fsx.Within(path, root) && !isOfGit
}

func (s *Showing) take(path string) (overlay.Version, error) {
	v, err := s.copier.Take(path)
	if err == nil {
		s.Taken = append(s.Taken, overlay.Entry{Path: path, After: v})
	}
	return v, err
}

// showNames updates the view at the entries of dir that only the ground has, or only the view.
func (s *Showing) showNames(dir string) error {
	real, _ := s.under.Names(dir) // what can't be listed is not shown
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
		e := s.to.Find(path)
		if isReal == isSeen || e != nil && !(e.After.Mode.IsDir() && s.hasLostReal(path)) {
			continue
		}
		if err := s.show(path); err != nil {
			return err
		}
	}
	return nil
}

// put writes v at a path of the view, after making its parent directory if need be. With wake, v is written even if the
// view already has it, so that the task's file watchers wake.
func (s *Showing) put(path string, v overlay.Version, wake bool) error {
	if err := s.readError(); err != nil {
		return err
	}
	parent, err := s.roots.Lstat(fsx.Parent(path))
	if err == nil && !parent.IsDir() && v.Mode.Exists() {
		err = s.show(fsx.Parent(path))
	}
	if err != nil && !slices.ContainsFunc(s.active.scanner.Roots, func(r overlay.Root) bool { return r.Path == path }) {
		return ignoreMounts(err)
	}
	if !v.Mode.IsDir() && s.aboveUnsealed[path] {
		return nil // the user has removed the directory since the plan was made, which brings another update
	}
	if v.Mode.IsRegular() && !s.Quiet(path) && s.repo.Owner(path, false) == "" {
		s.noteSave(path, v)
	}
	// Git's state keeps its times, since git uses the time of an index to know which entries to doubt.
	if v.Mode.IsRegular() && !s.Quiet(path) && s.repo.KindAt(path) != gitdir.State {
		v.Mtime = 0 // the present, so that a build notices
	}
	return ignoreMounts(s.write(path, v, wake))
}

// ignoreMounts drops the error for a path on which the sandbox has another mount, such as a shared directory.
func ignoreMounts(err error) error {
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EBUSY) {
		return nil
	}
	return err
}
