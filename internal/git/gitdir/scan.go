package gitdir

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/config"
)

// fileMeta is the metadata that tells one version of a real file from another. If Ctime is 0, only Mode counts.
type fileMeta struct {
	Path               text.Raw
	Mode               fsx.Mode `json:",omitempty"`
	Ino                uint64   `json:",omitempty"`
	Size, Mtime, Ctime int64    `json:",omitempty"`
}

func metaOf(path string, st fsx.Stat) fileMeta {
	return fileMeta{text.Raw(path), st.Mode, st.Ino, st.Size, st.Mtime, st.Ctime}
}

// stamp is enough to tell, in a few dozen system calls, whether the real state is still what a scan found.
type stamp struct {
	Marks []fileMeta
	// Tops has the names of the state at the top of each git directory. The names are compared instead of the
	// directory's times, since every git status changes the times by making a lock there.
	Tops []topNames
}

type topNames struct {
	Dir   text.Raw
	Names []string
}

// holds reports whether the real files still match the stamp.
func (s stamp) holds() bool {
	paths := make([]string, len(s.Marks))
	for i, m := range s.Marks {
		paths[i] = string(m.Path)
	}
	for i, st := range fsx.ProbeAll(paths) {
		if m := s.Marks[i]; m.Mode != st.Mode || m.Ctime != 0 && m != metaOf(paths[i], st) {
			return false
		}
	}
	for _, top := range s.Tops {
		names, _ := fsx.Disk.ReadDir(string(top.Dir)) // then none match
		if !slices.Equal(stateAmong(names), top.Names) {
			return false
		}
	}
	return true
}

func stateAmong(names []string) []string {
	names = slices.DeleteFunc(names, func(name string) bool { return KindOf(name) != State && name != "worktrees" })
	slices.Sort(names)
	return names
}

// latest returns the time of the last change to the state.
func (s stamp) latest() (ctime int64) {
	for _, m := range s.Marks {
		ctime = max(ctime, m.Ctime)
	}
	return ctime
}

// scan is one reading of the metadata of the real state.
type scan struct {
	// Listings has each directory of the state, by path.
	Listings map[string]listing
	// Loose has, by path, the values of the loose refs that go into packed-refs.
	Loose map[string]string

	stamp    stamp
	earlier  *scan
	repos    []scannedRepo
	plain    []string // the git directories, whose files other than state show through
	fleeting []string // the locks that are there now
}

// listing is a directory, and the state in it.
type listing struct {
	Self     fileMeta
	Children []fileMeta
}

// scannedRepo is one repository.
type scannedRepo struct {
	path, refs  string
	worktrees   []string
	hasManyRefs bool // it has too many loose refs and logs to check each before every run
}

func newScan(earlier *scan) *scan {
	return &scan{Listings: map[string]listing{}, Loose: map[string]string{}, earlier: earlier}
}

// check adds a file, or the lack of one, to the stamp.
func (s *scan) check(path string) fsx.Stat {
	st := fsx.Probe(path)
	s.stamp.Marks = append(s.stamp.Marks, metaOf(path, st))
	return st
}

// checkMode is check for a path of which only the type and mode matter.
func (s *scan) checkMode(path string) fsx.Mode {
	mode := fsx.Probe(path).Mode
	s.stamp.Marks = append(s.stamp.Marks, fileMeta{Path: text.Raw(path), Mode: mode})
	return mode
}

// addEmbedded scans the submodules of a working tree that have their repository inside their own directory.
func (s *scan) addEmbedded(top string) (err error) {
	if !s.check(top + "/.gitmodules").IsRegular() {
		return nil
	}
	data, _ := fsx.ReadFile(fsx.Disk, top+"/.gitmodules") // then git knows of none either
	for _, path := range config.SubmodulePaths(data) {
		if dir := Absolute(top, path); fsx.Beneath(dir, top) && s.checkMode(dir+"/.git").IsDir() {
			err = errors.Join(err, s.addRepository(dir+"/.git"), s.addEmbedded(dir))
		}
	}
	return err
}

// addRepository scans a git directory with its linked worktrees and its submodules.
func (s *scan) addRepository(path string) error {
	isKnown := slices.ContainsFunc(s.repos, func(r scannedRepo) bool { return r.path == path })
	if isKnown || !s.checkMode(path+"/HEAD").Exists() {
		return nil
	}
	// The layer has a copy of each directory above its files, which covers the real one.
	for dir := fsx.Parent(path); dir != "/"; dir = fsx.Parent(dir) {
		s.checkMode(dir)
	}
	d := Open(NewDisk(), path)
	repo := scannedRepo{path: path, refs: d.refs, worktrees: d.Worktrees()}
	var many []fileMeta
	for _, top := range slices.Compact([]string{d.path, d.refs}) {
		s.check(top + "/worktrees")
		for _, worktree := range repo.worktrees {
			files, err := s.addTop(strings.TrimSuffix(top+"/"+worktree, "/"))
			if err != nil {
				return err
			}
			many = append(many, files...)
		}
	}
	repo.hasManyRefs = len(many) > mostLoose
	if !repo.hasManyRefs {
		s.stamp.Marks = append(s.stamp.Marks, many...)
	}
	s.repos = append(s.repos, repo)
	var err error
	for _, worktree := range repo.worktrees {
		err = errors.Join(err, s.addModules(path+"/"+worktree+"modules"))
	}
	return err
}

// addModules scans the repositories beneath a directory. A submodule's name may have slashes.
func (s *scan) addModules(dir string) (err error) {
	if IsReal(dir + "/HEAD") {
		return s.addRepository(dir)
	}
	if !s.check(dir).IsDir() {
		return nil
	}
	names, err := fsx.Disk.ReadDir(dir)
	for _, name := range names {
		err = errors.Join(err, s.addModules(dir+"/"+name))
	}
	return err
}

// addTop scans the state in one worktree's git directory. The loose refs and their logs are returned instead of added
// to the stamp, so that the caller can leave them out if there are too many. Leaving them out is safe: git changes a
// ref or its log only under a lock file beside the ref, and making the lock changes the directory's times.
func (s *scan) addTop(dir string) (many []fileMeta, _ error) {
	if !s.checkMode(dir).IsDir() {
		return nil, nil
	}
	children, err := fsx.List(dir)
	if err != nil {
		return nil, err
	}
	s.plain = append(s.plain, dir)
	var top listing
	var names []string
	for _, child := range children {
		path := dir + "/" + child.Name
		names = append(names, child.Name)
		if KindOf(child.Name) == Fleeting {
			s.fleeting = append(s.fleeting, path)
		}
		if KindOf(child.Name) != State {
			continue
		}
		top.Children = append(top.Children, metaOf(path, child.Stat))
		if child.IsDir() {
			err = errors.Join(err, s.addDir(dir, metaOf(path, child.Stat), &many))
		} else {
			s.stamp.Marks = append(s.stamp.Marks, metaOf(path, child.Stat))
		}
	}
	s.Listings[dir] = top
	s.stamp.Tops = append(s.stamp.Tops, topNames{text.Raw(dir), stateAmong(names)})
	return many, err
}

// addDir scans a directory of state beneath the git directory top.
func (s *scan) addDir(top string, dir fileMeta, many *[]fileMeta) (err error) {
	path := string(dir.Path)
	isOfRefs := fsx.Within(path, top+"/refs") || fsx.Within(path, top+"/logs/refs")
	s.stamp.Marks = append(s.stamp.Marks, dir)
	found, isCurrent := s.earlier.Listings[path]
	if !isOfRefs || len(found.Children) <= mostLoose || !isCurrent || found.Self != dir || s.hasNewRefs(top, path) {
		found, err = list(dir)
	}
	s.Listings[path] = found
	for _, child := range found.Children {
		switch {
		case child.Mode.IsDir():
			again := metaOf(string(child.Path), fsx.Probe(string(child.Path)))
			err = errors.Join(err, s.addDir(top, again, many))
		case isOfRefs && string(child.Path) != top+"/logs/refs/stash":
			*many = append(*many, child)
		default:
			s.stamp.Marks = append(s.stamp.Marks, child)
		}
	}
	return err
}

// hasNewRefs reports whether dir holds the logs of refs that have changed since the earlier scan. Git appends to a
// log in place, which leaves the times of dir alone, so the matching directory of refs is checked instead.
func (s *scan) hasNewRefs(top, dir string) bool {
	refs := top + strings.TrimPrefix(dir[len(top):], "/logs")
	now := fsx.Probe(refs)
	return refs != dir && (!now.Exists() || s.earlier.Listings[refs].Self != metaOf(refs, now))
}

func list(dir fileMeta) (listing, error) {
	found := listing{Self: dir}
	children, err := fsx.List(string(dir.Path))
	for _, child := range children {
		if !strings.HasSuffix(child.Name, ".lock") {
			found.Children = append(found.Children, metaOf(string(dir.Path)+"/"+child.Name, child.Stat))
		}
	}
	return found, err
}
