//go:build unix

package overlay

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

const (
	xattrOpaque = "user.overlay.opaque"
	xattrOrigin = "user.overlay.origin"
)

// Root is a directory that a task can write to.
type Root struct {
	Path   string
	Upper  string // the overlay's upper directory, or with Copied a copy of all of Path
	Copied bool
	Empty  bool     // the task saw nothing of the real directory
	Mode   fsx.Mode // of the directory, as the task got it; 0 if that was not recorded
	Inode  uint64   // of the real directory then; likewise
}

// found is an entry of an upper directory or copy that differs from what the task started with.
type found struct {
	path   string
	dir    string // the entry is at dir+rel
	rel    string
	st     fsx.Stat // zero for a deletion
	opaque bool

	onlyLeads bool     // it is listed for those, and has not changed itself
	inCopy    bool     // the root is copied, so that its listing tells was
	was       fsx.Mode // what the task found here
}

// passes reports whether a directory may be there only to lead to something
// that is not this root's to report.
func (s *Scanner) passes(dir string) bool {
	return fsx.HoldsAny(dir, s.Scratch) || fsx.HoldsAny(dir, s.Private) ||
		slices.ContainsFunc(s.Roots, func(r Root) bool { return fsx.Beneath(r.Path, dir) })
}

func (s *Scanner) skips(root Root, path string) bool {
	return s.IsScratch(path) || slices.ContainsFunc(s.Roots, func(r Root) bool { return r.Path == path && r != root })
}

func (s *Scanner) IsScratch(path string) bool {
	return slices.Contains(s.Scratch, path) || fsx.MatchesAny(path, s.Private)
}

// walk lists an upper directory, which is now at dir+rel.
func (s *Scanner) walk(root Root, dir, rel string) (list []found, _ error) {
	err := s.walkEach(root, dir, rel, func(f *found) { list = append(list, *f) })
	if s.passes(root.Path) {
		list = s.dropPassages(list)
	}
	return list, err
}

// walkEach visits the entries of an upper directory in order, its top first. f is valid only during the call.
func (s *Scanner) walkEach(root Root, dir, rel string, visit func(f *found)) error {
	top := strings.TrimSuffix(dir+rel, "/")
	st, err := fsx.Disk.Lstat(top)
	if err != nil || !st.IsDir() || slices.Contains(s.Scratch, root.Path) {
		return err
	}
	f := found{path: root.Path, dir: dir, rel: rel, st: st}
	visit(&f)
	nested := s.passes(root.Path)
	enter := func(at string) bool { return !nested || !s.skips(root, fsx.Extend(root.Path, at[len(top):])) }
	return fsx.WalkAhead(top, enter, func(at string, st fsx.Stat) {
		if !enter(at) {
			return
		}
		f = found{path: fsx.Extend(root.Path, at[len(top):]), dir: dir, st: st}
		f.rel = f.path
		if rel == "" {
			f.rel = fsx.Rest(f.path, root.Path)
		}
		if st.IsWhiteout() || st.Type() == unix.S_IFSOCK {
			f.st = fsx.Stat{} // a socket is dead without its process
		}
		f.opaque = st.IsDir() && string(xattr(at, st.Mode, xattrOpaque)) == "y"
		visit(&f)
	})
}

// dropPassages drops the directories that lead only to what was skipped, deepest first.
func (s *Scanner) dropPassages(list []found) []found {
	for i := len(list) - 1; i > 0; i-- {
		f := list[i]
		holdsMore := i+1 < len(list) && fsx.Beneath(list[i+1].path, f.path)
		if f.st.IsDir() && !f.opaque && s.passes(f.path) && !holdsMore {
			list = slices.Delete(list, i, i+1)
		}
	}
	return list
}

func xattr(path string, mode fsx.Mode, name string) []byte {
	if mode&0o400 == 0 && unix.Geteuid() != 0 {
		// Reading an attribute takes read permission even through an open descriptor.
		if err := fsx.Disk.Chmod(path, mode|0o400); err == nil {
			defer fsx.Disk.Chmod(path, mode)
		}
	}
	file, err := fsx.OpenEntry(fsx.Disk, path, mode)
	if err != nil {
		return nil
	}
	defer file.Close()
	return file.Xattrs()[name]
}

// collect moves what the task changed from an upper directory into a layer's
// files, and leaves the caches behind for the next run. It can be repeated.
func (s *Scanner) collect(from, path, files string) error {
	st, err := fsx.Disk.Lstat(from)
	if err != nil || !st.Exists() || s.IsScratch(path) {
		return err
	}
	to := strings.TrimSuffix(files+path, "/")
	if err := s.makeWay(files, fsx.Parent(path)); err != nil {
		return err
	}
	if !st.IsDir() {
		return fsx.Disk.Rename(from, to, 0)
	}
	if st.Mode&0o700 != 0o700 { // a directory must be writable to give up entries or change parent
		if err := fsx.Disk.Chmod(from, st.Mode|0o700); err != nil {
			return err
		}
		defer fsx.Disk.Chmod(to, st.Mode)
	}
	if !s.passes(path) {
		if err := fsx.Disk.Rename(from, to, 0); !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
	}
	attrs := attrsOf(Version{Mode: st.Mode | 0o700, Source: fsx.Source{Rel: from}})
	attrs.Xattrs[xattrOrigin] = nil
	opaque := xattr(from, st.Mode|0o700, xattrOpaque)
	if opaque != nil {
		attrs.Xattrs[xattrOpaque] = opaque
	}
	if err := errors.Join(fsx.MkdirAll(fsx.Disk, to), setAttrs(to, attrs)); err != nil {
		return err
	}
	names, err := fsx.Disk.ReadDir(from)
	for i := 0; err == nil && i < len(names); i++ {
		err = s.collect(from+"/"+names[i], fsx.Extend(path, "/"+names[i]), files)
	}
	if err == nil && opaque != nil {
		err = unix.Lremovexattr(from, xattrOpaque)
	}
	_ = fsx.Disk.Remove(from) // it stays only if it still holds a cache
	return err
}

// makeWay creates dir among a layer's files, looking like the real directory.
func (s *Scanner) makeWay(files, dir string) error {
	if dir == "/" {
		return fsx.MkdirAll(fsx.Disk, files)
	}
	if fsx.Probe(files + dir).Exists() {
		return nil
	}
	if err := errors.Join(s.makeWay(files, fsx.Parent(dir)), fsx.MkdirAll(fsx.Disk, files+dir)); err != nil {
		return err
	}
	return Resemble(files+dir, dir, fsx.Probe(dir).Mode|0o700)
}

// Resemble gives the directory dir a mode, and as root the owner of like.
func Resemble(dir, like string, mode fsx.Mode) error {
	if st := fsx.Probe(like); unix.Geteuid() == 0 && st.Exists() {
		return setAttrs(dir, fsx.Attrs{Mode: fsx.Dir | mode, UID: int(st.UID), GID: int(st.GID)})
	}
	return fsx.Disk.Chmod(dir, mode)
}

// IsOpaque reports whether a directory of an upper one hides all that is under it.
func IsOpaque(dir string) bool { return string(xattr(dir, fsx.Probe(dir).Mode, xattrOpaque)) == "y" }
