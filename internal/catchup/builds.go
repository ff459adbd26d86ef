//go:build unix

package catchup

import (
	"cmp"
	"math"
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

// place is a directory that has yet to be looked at.
type place struct {
	path  string
	mtime int64
}

// scan returns the times of the real files that were written since, by path. skip may be nil.
func (b builds) scan(skip func(path string) bool) map[string]int64 {
	found := map[string]int64{}
	seen := map[string]bool{}
	var waiting []place
	for _, dir := range slices.Backward(b.Dirs) {
		waiting = append(waiting, place{string(dir), math.MaxInt64})
	}
	for examined := 0; examined < mostExamined && len(waiting) > 0; {
		slices.SortStableFunc(waiting, func(a, b place) int { return cmp.Compare(a.mtime, b.mtime) })
		dir := waiting[len(waiting)-1].path
		waiting = waiting[:len(waiting)-1]
		if seen[dir] {
			continue
		}
		seen[dir] = true
		paths := somePaths(dir)
		examined += len(paths) + costOfListing
		if skip != nil {
			paths = slices.DeleteFunc(paths, skip)
		}
		for i, st := range fsx.ProbeAll(paths) {
			if st.IsDir() {
				waiting = append(waiting, place{paths[i], st.Mtime})
			} else if st.IsRegular() && st.Mtime >= b.Since && st.Mtime <= time.Now().UnixNano() {
				found[paths[i]] = st.Mtime
			}
		}
	}
	return found
}

// somePaths lists the start of a directory, without what is written all the time and is no build.
func somePaths(dir string) (paths []string) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(mostPerDir)
	for _, name := range names {
		if name[0] != '.' && !strings.HasSuffix(name, ".log") && name != "node_modules" && name != "__pycache__" {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}
