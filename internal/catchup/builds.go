//go:build unix

package catchup

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
	"golang.org/x/sys/unix"
)

// builds is where to look for what the user has built outside. To walk the project would
// cost what it is large, so this is a sample: the directories of the pending sources, and
// from there those that changed last, which is where a build has been.
type builds struct {
	Dirs   []text.Raw `json:"dirs"`
	Since  int64      `json:"since"`  // the time of the oldest pending source
	Newest int64      `json:"newest"` // of the files that the last look found
}

// Bounds of the sample.
const (
	mostDirs      = 4
	mostPerDir    = 200
	mostExamined  = 400
	costOfListing = 10 // in files examined
)

func buildsAround(root string, sources []overlay.Entry) (b builds) {
	for i, e := range sources {
		if i == 0 {
			b = builds{Dirs: []text.Raw{text.Raw(root)}, Since: e.After.Mtime}
		}
		b.Since = min(b.Since, e.After.Mtime)
		dir := text.Raw(fsx.Parent(e.Path))
		if len(b.Dirs) < mostDirs && !slices.Contains(b.Dirs, dir) {
			b.Dirs = append(b.Dirs, dir)
		}
	}
	return b
}

func (b *builds) note(found map[string]int64) {
	for _, mtime := range found {
		b.Newest = max(b.Newest, mtime)
	}
}

// haveChanged reports whether a file was written since the last look, apart from those known to be the same.
func (b builds) haveChanged(isSame func(path string) bool) bool {
	b.Since = max(b.Since, b.Newest+1)
	return len(b.scan(isSame)) > 0
}

// scan returns the times of the real files that were written since, by path. skip may be nil.
func (b builds) scan(skip func(path string) bool) map[string]int64 {
	s := &sample{since: b.Since, skip: skip, found: map[string]int64{}, seen: map[string]bool{}}
	for _, dir := range b.Dirs {
		s.examine(string(dir))
	}
	for !s.isFull() && len(s.waiting)+len(s.undated) > 0 {
		s.examine(s.takeNewest())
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
	if s.skip != nil {
		files = slices.DeleteFunc(files, s.skip)
	}
	for i, st := range fsx.ProbeAll(files) {
		if st.IsRegular() && st.Mtime >= s.since && st.Mtime <= time.Now().UnixNano() {
			s.found[files[i]] = st.Mtime
		}
	}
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

// somePaths lists the start of a directory, without what is written all the time and is no build.
func somePaths(dir string) (files, dirs []string) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(mostPerDir)
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' || strings.HasSuffix(name, ".log") || name == "node_modules" || name == "__pycache__" {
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
