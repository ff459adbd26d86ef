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
)

// A layer deletes with entries that have these names.
const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
)

// tree is an image's root directory, as far as it has been unpacked. Its paths are relative, and its top is ".".
type tree struct {
	root     *os.Root
	bytes    int64
	entries  int
	made     map[string]bool   // the paths that the present layer has made, with their parent directories
	skipped  map[string]bool   // the paths of the devices and FIFOs, which are left out
	resolved map[string]string // where each directory that an entry names is, once links are followed
}

func openTree(dir string) (*tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &tree{root: root, skipped: map[string]bool{}, resolved: map[string]string{}}
	return t, root.Chmod(".", 0o755)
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
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // addEntry refuses such a name itself
			return err
		}
		t.entries++
		t.bytes += min(max(header.Size, 0), largestImage+1) // a directory's header can claim any size
		if t.bytes > largestImage || t.entries > mostEntries {
			return refuse("unpacked, it has more than %s or %d entries", text.Size(largestImage), mostEntries)
		}
		if err := t.addEntry(header, archive); err != nil {
			return err
		}
	}
}

func (t *tree) addEntry(header *tar.Header, content io.Reader) error {
	if climbs(header.Name) {
		return climbsOut(header.Name)
	}
	clean := path.Clean("./" + header.Name)
	if clean == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if strings.HasPrefix(path.Base(clean), whiteoutPrefix) {
		return t.whiteOut(clean)
	}
	at, err := t.place(clean)
	if err != nil {
		return err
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

// whiteOut deletes what a whiteout names among the earlier layers' files. Builders also write whiteouts for the content
// of a directory that the same layer replaces with a link or a file. That content is gone already.
func (t *tree) whiteOut(name string) error {
	deleted := strings.TrimPrefix(path.Base(name), whiteoutPrefix)
	if deleted == "" || deleted == "." || deleted == ".." {
		return climbsOut(name)
	}
	dir, err := (&walk{tree: t, olderOnly: true}).follow(".", path.Dir(name))
	switch {
	case errors.Is(err, errNowhere):
		return nil
	case err != nil:
		return err
	case path.Base(name) == opaqueName:
		return t.empty(dir)
	}
	return t.removeOlder(path.Join(dir, deleted))
}

func (t *tree) create(at string, header *tar.Header, content io.Reader) (err error) {
	// Setuid means nothing in a sandbox, and must not outside.
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	switch header.Typeflag {
	case tar.TypeDir:
		mode |= 0o700 // for later layers
		err = t.root.MkdirAll(at, 0o700)
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		err = t.write(at, content)
	case tar.TypeSymlink:
		return t.root.Symlink(header.Linkname, at)
	case tar.TypeLink:
		return t.link(at, header)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		t.skipped[at] = true // a sandbox has a /dev of its own, and a FIFO is dead without its process
		return nil
	default:
		return refuse("its entry %.300s is of the unknown type %q", text.Path(header.Name), header.Typeflag)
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
	clean := path.Clean("./" + header.Linkname)
	dir, err := (&walk{tree: t}).follow(".", path.Dir(clean))
	target := path.Join(dir, path.Base(clean))
	if err == nil {
		err = t.root.Link(target, at)
	}
	if errors.Is(err, fs.ErrNotExist) && t.skipped[target] {
		t.skipped[at] = true
		return nil
	}
	if err != nil || climbs(header.Linkname) {
		return refuse("%s is a hard link to %s, which is no file in the image",
			text.Path(header.Name), text.Path(header.Linkname))
	}
	return nil
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func climbsOut(name string) error {
	return refuse("its entry %.300s leads out of the image", text.Path(name))
}

// place returns where the entry with a clean name belongs, and makes the directories on the way.
func (t *tree) place(name string) (_ string, err error) {
	dir, known := t.resolved[path.Dir(name)]
	if !known {
		dir, err = (&walk{tree: t, makes: true}).follow(".", path.Dir(name))
		if errors.Is(err, errNowhere) {
			return "", refuse("its entry %.300s is beneath a file, or a loop of links", text.Path(name))
		} else if err != nil {
			return "", err
		}
		t.resolved[path.Dir(name)] = dir
	}
	return path.Join(dir, path.Base(name)), nil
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
