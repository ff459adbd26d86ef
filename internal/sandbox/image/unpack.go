package image

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// Every write goes through an os.Root, which can't leave its directory whatever the entries say.
// The checks here only give a better error, and follow links as they would lead inside the image.

// Limits of an image.
const (
	largestImage  = 32 << 30 // packed or unpacked
	mostEntries   = 2_000_000
	largestConfig = 8 << 20
	mostLinks     = 40 // on the way to one entry
)

// A layer deletes with entries that have these names.
const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
)

// usualDevices are in many images. They are left out, since a sandbox has a /dev of its own.
var usualDevices = []string{"null", "zero", "full", "random", "urandom", "tty", "console", "ptmx"}

// tree is an image's root directory, as far as it has been unpacked. Its paths are relative, and its top is ".".
type tree struct {
	root     *os.Root
	bytes    int64
	entries  int
	made     map[string]bool   // the paths that the present layer has made, with their parent directories
	resolved map[string]string // where each directory that an entry names is, once links are followed
}

func openTree(dir string) (*tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &tree{root: root, resolved: map[string]string{}}, root.Chmod(".", 0o755)
}

// add lays one layer over the tree.
func (t *tree) add(layer io.Reader) error {
	t.made = map[string]bool{}
	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // place says so
			return err
		}
		t.entries++
		t.bytes += min(max(header.Size, 0), largestImage+1) // that of a directory can be anything
		if t.bytes > largestImage || t.entries > mostEntries {
			return refuse("unpacked, it has more than %s or %d entries", text.Size(largestImage), mostEntries)
		}
		if err := t.addEntry(header, archive); err != nil {
			return err
		}
	}
}

func (t *tree) addEntry(header *tar.Header, content io.Reader) error {
	at, err := t.place(header.Name)
	if err != nil || at == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	dir, name := path.Dir(at), path.Base(at)
	if name == opaqueName {
		return t.empty(dir)
	}
	if deleted, isWhiteout := strings.CutPrefix(name, whiteoutPrefix); isWhiteout {
		if deleted == "" || deleted == "." || deleted == ".." {
			return climbsOut(header.Name)
		}
		return t.removeOlder(path.Join(dir, deleted))
	}
	for above := at; !t.made[above]; above = path.Dir(above) {
		t.made[above] = true
	}
	old, err := t.root.Lstat(at)
	if err == nil && !(old.IsDir() && header.Typeflag == tar.TypeDir) {
		if err := t.remove(at); err != nil {
			return err
		}
	}
	return t.create(at, header, content)
}

func (t *tree) create(at string, header *tar.Header, content io.Reader) (err error) {
	// Setuid means nothing in a sandbox, and must not outside.
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	switch header.Typeflag {
	case tar.TypeDir:
		mode |= 0o700 // for later layers
		err = t.root.MkdirAll(at, 0o700)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = t.write(at, content)
	case tar.TypeSymlink:
		return t.root.Symlink(header.Linkname, at)
	case tar.TypeLink:
		return t.link(at, header)
	case tar.TypeFifo:
		return nil // it is dead without its process
	default:
		if path.Dir(at) == "dev" && slices.Contains(usualDevices, path.Base(at)) {
			return nil
		}
		return refuse("it holds the device %s", text.Path(header.Name))
	}
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		_ = t.root.Lchown(at, header.Uid, header.Gid) // root in a user namespace may have no other ids
	}
	return errors.Join(t.root.Chmod(at, mode), t.root.Chtimes(at, header.ModTime, header.ModTime))
}

func (t *tree) write(at string, content io.Reader) error {
	file, err := t.root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func (t *tree) link(at string, header *tar.Header) error {
	target, err := t.place(header.Linkname)
	if err == nil {
		err = t.root.Link(target, at)
	}
	if err != nil {
		return refuse("%s is a hard link to %s, which is no file in the image",
			text.Path(header.Name), text.Path(header.Linkname))
	}
	return nil
}

func climbsOut(name string) error {
	return refuse("its entry %.300s leads out of the image", text.Path(name))
}

// place returns where an entry belongs, and makes the directories on the way.
func (t *tree) place(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", climbsOut(name)
	}
	clean := path.Clean("./" + name)
	dir, known := t.resolved[path.Dir(clean)]
	if !known {
		dir = "."
		links := 0
		for part := range strings.SplitSeq(path.Dir(clean), "/") {
			if err := t.makeIfMissing(path.Join(dir, part)); err != nil {
				return "", err
			}
			dir = t.follow(dir, part, &links)
			if dir == "" {
				return "", climbsOut(name)
			}
		}
		t.resolved[path.Dir(clean)] = dir
	}
	return path.Join(dir, path.Base(clean)), nil
}

func (t *tree) makeIfMissing(dir string) error {
	if _, err := t.root.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(t.root.Mkdir(dir, 0o755), t.root.Chmod(dir, 0o755))
}

// follow returns the directory that a path leads to from dir; "" if that is none in the image.
func (t *tree) follow(dir, rel string, links *int) string {
	if path.IsAbs(rel) {
		dir = "."
	}
	for part := range strings.SplitSeq(rel, "/") {
		next := path.Join(dir, part)
		info, err := t.root.Lstat(next)
		if err == nil && info.IsDir() {
			dir = next
			continue
		}
		target, err := t.root.Readlink(next)
		*links++
		if err != nil || *links > mostLinks {
			return ""
		}
		dir = t.follow(dir, target, links)
		if dir == "" {
			return ""
		}
	}
	return dir
}

func (t *tree) remove(at string) error {
	clear(t.resolved)
	return t.root.RemoveAll(at)
}

// removeOlder deletes what earlier layers have at a path.
func (t *tree) removeOlder(at string) error {
	if !t.made[at] {
		return t.remove(at)
	}
	if info, err := t.root.Lstat(at); err != nil || !info.IsDir() {
		return nil
	}
	return t.empty(at)
}

// empty deletes what earlier layers have in a directory.
func (t *tree) empty(dir string) error {
	names, err := fsx.Disk.ReadDir(path.Join(t.root.Name(), dir))
	for _, name := range names {
		err = errors.Join(err, t.removeOlder(path.Join(dir, name)))
	}
	return err
}
