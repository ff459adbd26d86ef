package outputs

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Builds says where to look for the files that the user has built outside a workspace. A catch-up's memo stores it.
//
// Walking a large project is slow, so a scan starts with a sample: the directories of the sources that the workspace
// changes, and from there the directories that changed last, which is where a build has been. If the sample meets the
// file of a tool that compares times, such as a Makefile, a missed output would give a stale build, so the scan walks
// the whole project.
type Builds struct {
	Dirs   []text.Raw `json:"dirs"`   // where the sample starts; the first is the project
	Since  int64      `json:"since"`  // the mtime of the oldest source that the workspace changes
	Newest int64      `json:"newest"` // the latest mtime among the files that were given to Note
	// ByTimes means that a tool which compares times is known to build the workspace's sources.
	ByTimes bool `json:"by_times,omitempty"`
}

// Bounds of the sample.
const (
	mostDirs      = 4
	mostPerDir    = 200
	mostExamined  = 400
	costOfListing = 10 // in files examined
)

// Around returns the Builds for the sources that a workspace changes in the project at root.
func Around(root string, sources []overlay.Entry) (b Builds) {
	for i, e := range sources {
		if i == 0 {
			b = Builds{Dirs: []text.Raw{text.Raw(root)}, Since: e.After.Mtime}
		}
		b.Since = min(b.Since, e.After.Mtime)
		dir := text.Raw(fsx.Parent(e.Path))
		if len(b.Dirs) < mostDirs && !slices.Contains(b.Dirs, dir) {
			b.Dirs = append(b.Dirs, dir)
		}
	}
	for _, dir := range b.Dirs {
		b.ByTimes = b.ByTimes || GoesByTimes(root, string(dir))
	}
	return b
}

// Note records the latest time that a Scan found, so that HaveChanged reports only later writes.
func (b *Builds) Note(found map[string]int64) {
	for _, mtime := range found {
		b.Newest = max(b.Newest, mtime)
	}
}

// HaveChanged reports whether a real file has been written since the scan that was given to Note. It skips the files
// for which isSame is true.
func (b Builds) HaveChanged(isSame func(path string) bool) bool {
	b.Since = max(b.Since, b.Newest+1)
	return len(b.Scan(isSame)) > 0
}

// Scan returns, by path, the mtimes of the real files that were written at or after Since. It leaves out the files for
// which skip is true. skip may be nil.
func (b Builds) Scan(skip func(path string) bool) map[string]int64 {
	s := &sample{since: b.Since, skip: skip, found: map[string]int64{}, seen: map[string]bool{}}
	s.goesByTimes = b.ByTimes
	for _, dir := range b.Dirs {
		s.examine(string(dir))
	}
	for !s.goesByTimes && !s.isFull() && len(s.waiting)+len(s.undated) > 0 {
		s.examine(s.takeNewest())
	}
	if s.goesByTimes {
		s.walk(string(b.Dirs[0]))
	}
	return s.found
}

// sample is the state of one scan.
type sample struct {
	since int64
	skip  func(path string) bool

	found    map[string]int64
	seen     map[string]bool
	examined int
	// goesByTimes means that the sample has met the file of a build tool that compares times.
	goesByTimes bool
	// undated holds directories that have yet to be examined, and whose times have not been looked up. Most scans are
	// full before they get to these directories, so takeNewest moves them to waiting only when one must be chosen.
	undated []string
	waiting []place
}

// place is a directory, with the time of its last change.
type place struct {
	path  string
	mtime int64
}

func (s *sample) isFull() bool { return s.examined >= mostExamined }

func (s *sample) examine(dir string) {
	if s.seen[dir] || s.isFull() {
		return
	}
	s.seen[dir] = true
	files, dirs := somePaths(dir)
	s.examined += len(files) + len(dirs) + costOfListing
	s.undated = append(s.undated, dirs...)
	s.goesByTimes = s.goesByTimes || slices.ContainsFunc(files, isBuildFile)
	if s.skip != nil {
		files = slices.DeleteFunc(files, s.skip)
	}
	for i, st := range fsx.ProbeAll(files) {
		s.note(files[i], st)
	}
}

func (s *sample) note(path string, st fsx.Stat) {
	if st.IsRegular() && st.Mtime >= s.since && st.Mtime <= time.Now().UnixNano() {
		s.found[path] = st.Mtime
	}
}

// walk examines the whole project.
func (s *sample) walk(root string) {
	mayBeBuilt := func(path string) bool { return !isNoBuild(fsx.Base(path)) }
	_ = fsx.WalkAhead(root, mayBeBuilt, func(path string, st fsx.Stat) { // the task can't list that either
		if st.Mtime >= s.since && mayBeBuilt(path) && (s.skip == nil || !s.skip(path)) {
			s.note(path, st)
		}
	})
}

// isNoBuild reports whether name is that of a file or directory which is written all the time, and is no output that a
// build would keep.
func isNoBuild(name string) bool {
	return strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".swp") ||
		slices.Contains([]string{".git", ".jj", ".idea", "node_modules", "__pycache__"}, name)
}

// buildFiles are the files that configure the build tools which compare times.
var buildFiles = []string{
	"Makefile", "makefile", "GNUmakefile", "build.ninja", "CMakeLists.txt", "meson.build", "Cargo.toml", "Rakefile",
}

func isBuildFile(path string) bool { return slices.Contains(buildFiles, fsx.Base(path)) }

// GoesByTimes reports whether dir, or a directory above it in the project at root, has the file of a build tool that
// compares times, such as a Makefile.
func GoesByTimes(root, dir string) bool {
	for ; fsx.Within(dir, root) && dir != "/"; dir = fsx.Parent(dir) {
		if slices.ContainsFunc(buildFiles, func(name string) bool { return fsx.Probe(dir + "/" + name).Exists() }) {
			return true
		}
	}
	return false
}

// takeNewest returns the directory that changed last, of those that have yet to be examined.
func (s *sample) takeNewest() string {
	for i, st := range fsx.ProbeAll(s.undated) {
		s.waiting = append(s.waiting, place{s.undated[i], st.Mtime})
	}
	s.undated = nil
	slices.SortStableFunc(s.waiting, func(a, b place) int { return cmp.Compare(a.mtime, b.mtime) })
	newest := s.waiting[len(s.waiting)-1]
	s.waiting = s.waiting[:len(s.waiting)-1]
	return newest.path
}

// somePaths returns the first paths in a directory, up to mostPerDir.
func somePaths(dir string) (files, dirs []string) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(mostPerDir)
	for _, entry := range entries {
		name := entry.Name()
		if isNoBuild(name) {
			continue
		}
		if entry.IsDir() {
			dirs = append(dirs, dir+"/"+name)
		} else {
			files = append(files, dir+"/"+name)
		}
	}
	return files, dirs
}
