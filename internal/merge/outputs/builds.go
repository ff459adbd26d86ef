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

// Builds is where to look for what the user has built outside a workspace. To walk the project would cost what it is
// large, so a scan starts with a sample: the directories of the pending sources, and from there those that changed
// last, which is where a build has been. If the sample meets the file of a tool that goes by times, such as a
// Makefile, a miss would give a stale build, and the scan walks the whole project.
type Builds struct {
	Dirs   []text.Raw `json:"dirs"`
	Since  int64      `json:"since"`  // the time of the oldest pending source
	Newest int64      `json:"newest"` // of the files that the last look found
	// ByTimes means that such a tool is known to build the pending sources.
	ByTimes bool `json:"by_times,omitempty"`
}

// Bounds of the sample.
const (
	mostDirs      = 4
	mostPerDir    = 200
	mostExamined  = 400
	costOfListing = 10 // in files examined
)

// Around returns the Builds for some pending sources.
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

// Note remembers what a Scan found.
func (b *Builds) Note(found map[string]int64) {
	for _, mtime := range found {
		b.Newest = max(b.Newest, mtime)
	}
}

// HaveChanged reports whether a file was written since the last look, apart from those known to be the same.
func (b Builds) HaveChanged(isSame func(path string) bool) bool {
	b.Since = max(b.Since, b.Newest+1)
	return len(b.Scan(isSame)) > 0
}

// Scan returns the times of the real files that were written since, by path. skip may be nil.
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

// sample is one scan.
type sample struct {
	since int64
	skip  func(path string) bool

	found    map[string]int64
	seen     map[string]bool
	examined int
	// goesByTimes means that the sample has met the file of a build tool that compares times.
	goesByTimes bool
	// The directories that have yet to be examined. Most scans are full
	// before they get to these, so their times are only looked up when one must be chosen.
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

// walk looks at all of the project.
func (s *sample) walk(root string) {
	mayBeBuilt := func(path string) bool { return !isNoBuild(fsx.Base(path)) }
	_ = fsx.WalkAhead(root, mayBeBuilt, func(path string, st fsx.Stat) { // the task can't list that either
		if st.Mtime >= s.since && mayBeBuilt(path) && (s.skip == nil || !s.skip(path)) {
			s.note(path, st)
		}
	})
}

// isNoBuild tells the names of what is written all the time, and is no output that a build would keep.
func isNoBuild(name string) bool {
	return strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".swp") ||
		slices.Contains([]string{".git", ".jj", ".idea", "node_modules", "__pycache__"}, name)
}

// buildFiles are those of the tools that compare times.
var buildFiles = []string{
	"Makefile", "makefile", "GNUmakefile", "build.ninja", "CMakeLists.txt", "meson.build", "Cargo.toml", "Rakefile",
}

func isBuildFile(path string) bool { return slices.Contains(buildFiles, fsx.Base(path)) }

// GoesByTimes reports whether a directory of the project, or one above it, has the file of such a tool.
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

// somePaths lists the start of a directory.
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
