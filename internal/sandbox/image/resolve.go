package image

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

// mostLinks is how many symbolic links are followed on the way to one entry.
const mostLinks = 40

// errNowhere means that a path leads to no directory of the image.
var errNowhere = errors.New("leads to no directory")

// walk follows one path in a tree, as the kernel would if the tree were the root: an absolute link starts from the
// tree's top, and ".." at the top stays there.
type walk struct {
	*tree
	// makes says to make the directories that are missing, also behind a link. A directory replaces an earlier layer's
	// file, as it would in an overlay.
	makes bool
	// olderOnly says not to follow the present layer's links, to find what the earlier layers had at the path.
	olderOnly bool
	links     int
}

// follow returns the directory that a path leads to from dir.
func (w *walk) follow(dir, rel string) (_ string, err error) {
	if path.IsAbs(rel) {
		dir = "."
	}
	for part := range strings.SplitSeq(rel, "/") {
		if part == ".." {
			dir = path.Dir(dir)
		} else if dir, err = w.enter(path.Join(dir, part)); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// enter returns the directory that is at a path, or that a link there leads to. The path's parents are directories.
func (w *walk) enter(at string) (string, error) {
	info, err := w.root.Lstat(at)
	isMissing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !isMissing:
		return "", err
	case !isMissing && info.IsDir():
		return at, nil
	case !isMissing && info.Mode().Type() == fs.ModeSymlink:
		w.links++
		target, err := w.root.Readlink(at)
		if err != nil || w.links > mostLinks || w.olderOnly && w.made[at] {
			return "", errNowhere
		}
		return w.follow(path.Dir(at), target)
	case !w.makes || !isMissing && w.made[at]:
		return "", errNowhere
	case !isMissing:
		if err := w.remove(at); err != nil {
			return "", err
		}
	}
	w.entries++
	return at, errors.Join(w.root.Mkdir(at, 0o755), w.root.Chmod(at, 0o755))
}
