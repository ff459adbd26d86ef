//go:build linux

package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// mask is a small lower layer in memory. Its whiteouts hide paths without a trace, and its empty files and directories
// are the points for later mounts.
type mask struct {
	dir  string   // where the mask is made
	root string   // the path of its overlay, with no slash at the end
	like []string // the layers from which its entries take their modes, owners and times, topmost first
}

// lowers returns the lower layers of an overlay, topmost first, and makes the masks among them.
func (v *View) lowers(m sandbox.Mount) (layers []int, err error) {
	var like []string
	for _, dir := range m.Lowers {
		layers = append(layers, v.handles[dir])
		like = append(like, v.held(dir))
	}
	real := v.held(cmp.Or(m.Image, m.Path))
	if len(m.HideAll) > 0 {
		top, err := v.makeMask(m.Path, append(like, real), func(k mask) error {
			return errors.Join(k.write(m.OverAll, m.Image != ""), k.hide(m.HideAll))
		})
		if err != nil {
			return nil, err
		}
		layers = slices.Insert(layers, 0, top)
	}
	if len(m.Through) > 0 {
		// In a layer of their own, since a directory in the next mask would merge with a real one that is hidden.
		points, err := v.makeMask(m.Path, nil, func(k mask) error { return k.makeImagePoints(m.Through) })
		if err != nil {
			return nil, err
		}
		layers = append(layers, points)
	}
	var bottom []int
	if m.Real != sandbox.Whole || len(m.Hide) > 0 || m.Restack || m.Image != "" {
		under, err := v.makeMask(m.Path, []string{real}, func(k mask) error { return k.standIn(m, v.held) })
		if err != nil {
			return nil, err
		}
		bottom = append(bottom, under)
	}
	if m.Real != sandbox.Whole {
		return append(layers, bottom...), nil
	}
	bottom = append(bottom, v.handles[cmp.Or(m.Image, m.Path)])
	if m.Restack {
		wrapped, err := v.makeMask(m.Path, nil, func(k mask) error {
			return unix.Mount("ws", k.dir, "overlay", unix.MS_RDONLY, "userxattr,lowerdir="+layerList(bottom))
		})
		return append(layers, wrapped), err
	}
	return append(layers, bottom...), nil
}

func (v *View) makeMask(root string, like []string, fill func(mask) error) (int, error) {
	v.masks++
	k := mask{fmt.Sprintf("/dev/%d", v.masks), strings.TrimSuffix(root, "/"), like}
	if err := unix.Mkdir(k.dir, 0o700); err != nil {
		return -1, err
	}
	if err := fill(k); err != nil {
		return -1, err
	}
	return unix.Open(k.dir, unix.O_PATH|unix.O_CLOEXEC, 0)
}

func (k mask) hide(paths []string) error {
	for _, path := range paths {
		rel := path[len(k.root):]
		if err := k.mkdirs(fsx.Parent(rel)); err != nil {
			return err
		}
		// Either error means that a parent, or the path itself, is hidden already.
		if err := unix.Mknod(k.dir+rel, unix.S_IFCHR, 0); err != nil && err != unix.ENOTDIR && err != unix.EEXIST {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
	}
	return nil
}

func (k mask) write(files []sandbox.File, onImage bool) error {
	for _, file := range files {
		if file.Link != "" {
			continue // see link
		}
		rel := file.Path[len(k.root):]
		err := errors.Join(k.mkdirs(fsx.Parent(rel)), os.WriteFile(k.dir+rel, []byte(file.Content), 0o600))
		if err != nil {
			return err
		}
		if onImage {
			_ = unix.Chmod(k.dir+rel, 0o644) // the image's own file may be a link, or missing
		} else {
			k.resemble(rel)
		}
	}
	return nil
}

// link makes those of the files that are symbolic links, where the mask has nothing yet. It must come last, and no link
// may be beneath another, so that nothing is made through a link.
func (k mask) link(files []sandbox.File) error {
	for _, file := range files {
		rel := file.Path[len(k.root):]
		if file.Link == "" || fsx.Probe(k.dir+rel).Exists() {
			continue
		}
		if err := errors.Join(k.mkdirs(fsx.Parent(rel)), os.Symlink(file.Link, k.dir+rel)); err != nil {
			return err
		}
	}
	return nil
}

// standIn fills the mask that lies just above the real directory, or that takes the real directory's place.
func (k mask) standIn(m sandbox.Mount, held func(path string) string) error {
	if err := k.write(m.StandIns, m.Image != ""); err != nil {
		return err
	}
	for _, path := range m.Points {
		if err := k.makePoint(path[len(k.root):], held(path)); err != nil {
			return err
		}
	}
	if m.Real == sandbox.Whole {
		return errors.Join(k.hide(m.Hide), k.link(m.StandIns))
	}
	if m.Real == sandbox.Empty {
		return k.copyAll(m.Copies)
	}
	entries, err := os.ReadDir(k.like[0])
	for _, entry := range entries {
		rel := "/" + entry.Name()
		replaced := slices.Contains(m.Hide, k.root+rel) || slices.Contains(m.Points, k.root+rel)
		if info, err := entry.Info(); err == nil && !replaced {
			k.mirror(rel, info)
		}
	}
	return err
}

func (k mask) copyAll(paths []string) error {
	for _, path := range paths {
		rel := path[len(k.root):]
		if err := k.mkdirs(fsx.Parent(rel)); err != nil {
			return err
		}
		if info, err := os.Lstat(k.like[0] + rel); err == nil {
			k.mirror(rel, info)
		}
	}
	return nil
}

// makePoint creates an empty file or directory, whichever the real entry is, to mount on.
func (k mask) makePoint(rel, real string) error {
	if info, err := os.Stat(real); err == nil && !info.IsDir() {
		return errors.Join(k.mkdirs(fsx.Parent(rel)), os.WriteFile(k.dir+rel, nil, 0o600))
	}
	return k.mkdirs(rel)
}

// mirror copies a link or a small file from the real directory. A file that can't be read is left out.
func (k mask) mirror(rel string, info os.FileInfo) {
	if target, err := os.Readlink(k.like[0] + rel); err == nil {
		_ = os.Symlink(target, k.dir+rel)
		return
	}
	if !info.Mode().IsRegular() || info.Size() > sandbox.MirrorLimit {
		return
	}
	data, err := os.ReadFile(k.like[0] + rel)
	if err != nil {
		return
	}
	if err := os.WriteFile(k.dir+rel, data, 0o600); err == nil {
		k.resemble(rel)
	}
}

func (k mask) mkdirs(rel string) error {
	if rel == "/" || fsx.Probe(k.dir+rel).Exists() {
		return nil
	}
	if err := k.mkdirs(fsx.Parent(rel)); err != nil {
		return err
	}
	if err := unix.Mkdir(k.dir+rel, 0o755); err != nil && err != unix.ENOTDIR {
		return err
	}
	k.resemble(rel)
	return nil
}

// resemble gives an entry of the mask the owner, mode and times of the entry that it lies over.
func (k mask) resemble(rel string) {
	for _, layer := range k.like {
		var st unix.Stat_t
		if unix.Lstat(layer+rel, &st) == nil && !fsx.Mode(st.Mode).IsLink() {
			// Only root's sandbox knows other owners.
			_ = unix.Lchown(k.dir+rel, int(st.Uid), int(st.Gid))
			_ = unix.Chmod(k.dir+rel, st.Mode&0o7777)
			_ = unix.UtimesNano(k.dir+rel, []unix.Timespec{st.Atim, st.Mtim})
			return
		}
	}
}
