//go:build linux

package fsx

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Roots is an FS whose paths lead into directories that are already open, such as the mounts of a running sandbox. Like
// Disk, it follows no symbolic link. It also never crosses a mount point inside one of its directories.
type Roots struct {
	paths []string // parents first
	dirs  []*os.File
}

// Add makes path, and the paths beneath it, lead into dir. Close will close dir. A parent must be added before its
// children.
func (r *Roots) Add(path string, dir *os.File) {
	r.paths = append(r.paths, path)
	r.dirs = append(r.dirs, dir)
}

// Close closes the directories that were added.
func (r *Roots) Close() {
	for _, dir := range r.dirs {
		dir.Close()
	}
}

// Has reports whether a path leads into one of the directories that were added.
func (r *Roots) Has(path string) bool { return WithinAny(path, r.paths) }

func (r *Roots) open(path string, flags int) (int, error) {
	for i, root := range slices.Backward(r.paths) {
		if Within(path, root) {
			return openAt(int(r.dirs[i].Fd()), "."+Rest(path, root), flags, unix.RESOLVE_BENEATH|unix.RESOLVE_NO_XDEV)
		}
	}
	return -1, unix.EXDEV
}

// Lstat implements FS. It fails with EXDEV for a path that has another mount on it.
func (r *Roots) Lstat(path string) (Stat, error) {
	file, err := r.Open(path, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return Stat{}, nil
	}
	if err != nil {
		return Stat{}, err
	}
	defer file.Close()
	return file.Stat()
}

// ReadDir implements FS.
func (r *Roots) ReadDir(path string) ([]string, error) {
	dir, err := r.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := Names(Descriptor(dir))
	return names, pathError("list", path, err)
}

// Open implements FS.
func (r *Roots) Open(path string, flags int) (File, error) { return openFile(r.open, path, flags) }

// Make implements FS.
func (r *Roots) Make(path string, mode Mode, link string, device uint64) error {
	return inParent(r.open, "create", path, maker(mode, link, device))
}

// Rename implements FS.
func (r *Roots) Rename(from, to string, flags uint) error {
	return inParent(r.open, "move", from, func(fromDir int, fromName string) error {
		dir, err := r.open(Parent(to), unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return unix.Renameat2(fromDir, fromName, dir, Base(to), flags)
	})
}

// Remove implements FS.
func (r *Roots) Remove(path string) error { return inParent(r.open, "remove", path, removeAt) }

// Chmod implements FS. It does nothing to a symbolic link.
func (r *Roots) Chmod(path string, mode Mode) error {
	file, err := r.Open(path, unix.O_PATH)
	if err != nil {
		return err
	}
	defer file.Close()
	if st, err := file.Stat(); err != nil || st.IsLink() {
		return err // a link has no mode of its own, and must not be followed
	}
	return file.SetAttrs(Attrs{Mode: mode, UID: -1, GID: -1})
}

// SyncAll does nothing, because a sandbox's files are never made durable through its mounts.
func (r *Roots) SyncAll(string) error { return nil }

// Readlink returns the target of the symbolic link at path.
func (r *Roots) Readlink(path string) (link string, _ error) {
	err := inParent(r.open, "readlink", path, func(dir int, name string) error {
		var target [unix.PathMax]byte
		n, err := unix.Readlinkat(dir, name, target[:])
		link = string(target[:max(n, 0)])
		return err
	})
	return link, err
}
