package overlay

import (
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
)

// history judges from timestamps what has happened to real files since start, the instant when a run began.
type history struct {
	start    int64
	roots    []Root
	dirInode func(path string) uint64
	dirs     sync.Map // path → fsx.Stat
}

// dir returns the metadata of a directory, which is read only once.
func (h *history) dir(path string) fsx.Stat {
	if st, ok := h.dirs.Load(path); ok {
		return st.(fsx.Stat)
	}
	st, _ := fsx.Disk.Lstat(path) // out of reach is as good as absent: the task saw nothing there either
	h.dirs.Store(path, st)
	return st
}

// Untouched returns a test of whether a real file, whose metadata is st, has provably been at its path and unchanged
// since the run began. The test remembers the metadata of directories, so it is good for one pass only.
func (s *Scanner) Untouched() func(path string, st fsx.Stat) bool {
	h := &history{start: s.Start, roots: s.Roots, dirInode: s.dirInode}
	return func(path string, st fsx.Stat) bool {
		untouched, doubt := h.untouched(path, st)
		return untouched && !doubt
	}
}

// changedSince reports whether a file may have changed at or after start.
func changedSince(st fsx.Stat, start int64) bool {
	if st.Ctime%1e9 == 0 {
		return st.Ctime+2e9 >= start // a filesystem that counts in seconds
	}
	return st.Ctime >= start
}

// untouched reports whether path is as it was at the start. doubt means that a directory between path and its root
// could have been swapped for another, although nothing shows that it was.
func (h *history) untouched(path string, st fsx.Stat) (untouched, doubt bool) {
	dir := fsx.Parent(path)
	if !st.Exists() {
		for !h.dir(dir).IsDir() {
			dir = fsx.Parent(dir)
		}
		st = h.dir(dir) // an entry can't go without changing its directory
	}
	if changedSince(st, h.start) {
		return false, false
	}
	for ; dir != "/"; dir = fsx.Parent(dir) {
		// A rename changes the directory's ctime alone, and its new parent's too.
		if d := h.dir(dir); changedSince(d, h.start) && h.dir(fsx.Parent(dir)).Mtime >= h.start {
			if h.isRoot(dir) && h.wasThere(dir, d) {
				continue
			}
			if d.Ctime != d.Mtime || d.Btime >= h.start || h.isRoot(dir) && h.dirInode(dir) != 0 {
				return false, false
			}
			doubt = doubt || h.isInner(dir) && !h.wasThere(dir, d)
		}
	}
	return true, doubt
}

// arrived reports whether a directory may have been made at its path, or moved there, since the start.
func (h *history) arrived(path string, st fsx.Stat) bool {
	for dir := path; dir != "/" && !h.isRoot(dir); dir = fsx.Parent(dir) {
		if dir != path {
			st = h.dir(dir)
		}
		parentChanged := h.dir(fsx.Parent(dir)).Mtime >= h.start
		// A rename leaves the ctime later than the mtime.
		mayBeNewHere := (st.Btime == 0 || st.Btime >= h.start || st.Ctime != st.Mtime) && !h.wasThere(dir, st)
		if parentChanged && changedSince(st, h.start) && mayBeNewHere {
			return true
		}
	}
	return false
}

// wasThere reports whether a directory is known to be the one that was at its path at the start.
func (h *history) wasThere(dir string, st fsx.Stat) bool {
	return st.Ino != 0 && h.dirInode(dir) == st.Ino
}

func (h *history) isRoot(dir string) bool {
	return slices.ContainsFunc(h.roots, func(r Root) bool { return r.Path == dir })
}

// isInner reports whether dir is beneath a root, and neither is nor holds one.
func (h *history) isInner(dir string) bool {
	isBeneathRoot := slices.ContainsFunc(h.roots, func(r Root) bool { return fsx.Beneath(dir, r.Path) })
	return isBeneathRoot && !slices.ContainsFunc(h.roots, func(r Root) bool { return fsx.Within(r.Path, dir) })
}
