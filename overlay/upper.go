//go:build unix

package overlay

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

const (
	xattrOpaque = "user.overlay.opaque"
	xattrOrigin = "user.overlay.origin"
	xattrImpure = "user.overlay.impure" // on a directory into which something has been copied up
)

// leadsToSkipped reports whether dir leads to a scratch path, a private path or another root. Such a directory may be
// in an upper directory only as a parent of what a scan skips.
func (s *Scanner) leadsToSkipped(dir string) bool {
	return fsx.HoldsAny(dir, s.Scratch) || fsx.HoldsAny(dir, s.Private) ||
		slices.ContainsFunc(s.Roots, func(r Root) bool { return fsx.Beneath(r.Path, dir) })
}

// skips reports whether a scan of root leaves out path, as a scratch path or as another root.
func (s *Scanner) skips(root Root, path string) bool {
	return s.IsScratch(path) || slices.ContainsFunc(s.Roots, func(r Root) bool { return r.Path == path && r != root })
}

// IsScratch reports whether path is one of the Scratch paths or matches Private, so that its changes don't count.
func (s *Scanner) IsScratch(path string) bool {
	return slices.Contains(s.Scratch, path) || fsx.MatchesAny(path, s.Private)
}

// walk lists an upper directory, which is now at dir+rel.
func (s *Scanner) walk(root Root, dir, rel string) (list []found, _ error) {
	err := s.walkEach(root, dir, rel, func(f *found) { list = append(list, *f) })
	if s.leadsToSkipped(root.Path) {
		list = s.dropEmptyParents(list)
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
	nested := s.leadsToSkipped(root.Path)
	enter := func(at string) bool { return !nested || !s.skips(root, fsx.Extend(root.Path, at[len(top):])) }
	var skipped sync.Map
	descend := func(at string) bool {
		if !enter(at) {
			return false
		}
		path := fsx.Extend(root.Path, at[len(top):])
		if s.skip == nil || s.leadsToSkipped(path) || !s.skip(path) {
			return true
		}
		skipped.Store(path, true)
		return false
	}
	return fsx.WalkAhead(top, descend, func(at string, st fsx.Stat) {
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
		if st.IsDir() {
			_, f.isSkipped = skipped.Load(f.path)
		}
		visit(&f)
	})
}

// dropEmptyParents drops from list the directories that lead only to skipped paths, deepest first.
func (s *Scanner) dropEmptyParents(list []found) []found {
	for i := len(list) - 1; i > 0; i-- {
		f := list[i]
		holdsMore := i+1 < len(list) && fsx.Beneath(list[i+1].path, f.path)
		if f.st.IsDir() && !f.opaque && s.leadsToSkipped(f.path) && !holdsMore {
			list = slices.Delete(list, i, i+1)
		}
	}
	return list
}

// xattr returns one extended attribute of a file whose mode is known, or nil.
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

// collect moves the entry from, in an upper directory, to path beneath a layer's fs directory files. Scratch paths stay
// behind for the next run. An interrupted collect can be repeated.
func (s *Scanner) collect(from, path, files string) error {
	st, err := fsx.Disk.Lstat(from)
	if err != nil || !st.Exists() || s.IsScratch(path) {
		return err
	}
	to := strings.TrimSuffix(files+path, "/")
	if err := s.makeParents(files, fsx.Parent(path)); err != nil {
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
	if !s.leadsToSkipped(path) {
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

// makeParents creates dir and its parents beneath a layer's fs directory files, each resembling the real directory.
func (s *Scanner) makeParents(files, dir string) error {
	if dir == "/" {
		return fsx.MkdirAll(fsx.Disk, files)
	}
	if fsx.Probe(files + dir).Exists() {
		return nil
	}
	if err := errors.Join(s.makeParents(files, fsx.Parent(dir)), fsx.MkdirAll(fsx.Disk, files+dir)); err != nil {
		return err
	}
	return Resemble(files+dir, dir, fsx.Probe(dir).Mode|0o700)
}

// Resemble sets the mode of the directory dir. When ws runs as root, it also gives dir the owner of the directory like.
func Resemble(dir, like string, mode fsx.Mode) error {
	if st := fsx.Probe(like); unix.Geteuid() == 0 && st.Exists() {
		return setAttrs(dir, fsx.Attrs{Mode: fsx.Dir | mode, UID: int(st.UID), GID: int(st.GID)})
	}
	return fsx.Disk.Chmod(dir, mode)
}

// IsOpaque reports whether overlayfs has marked dir, in an upper directory, as hiding the contents of the lower layers.
func IsOpaque(dir string) bool { return string(xattr(dir, fsx.Probe(dir).Mode, xattrOpaque)) == "y" }
