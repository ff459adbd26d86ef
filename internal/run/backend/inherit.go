//go:build linux

package backend

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// Inherit gives the new workspace to copies of the tool caches of from, and of what from's tasks have written over the
// images with the given digests. Hard links would not do, since a task writes to these files in place. Where the
// filesystem allows it, the copies share their blocks.
func Inherit(from, to project.Workspace, images []string) (err error) {
	err = to.Folder().InheritBoot(from.Folder())
	var dirs []string
	for _, cache := range KeptCaches(from) {
		dirs = append(dirs, cache.Dir)
	}
	for _, digest := range images {
		dirs = append(dirs, from.Folder().OverImage(image.Hex(digest)))
	}
	for _, dir := range dirs {
		holdsIt := func(other string) bool { return fsx.Beneath(dir, other) }
		if fsx.Probe(dir).IsDir() && !slices.ContainsFunc(dirs, holdsIt) {
			err = errors.Join(err, copyInto(dir, to.Folder().Dir()+dir[len(from.Folder().Dir()):]))
		}
	}
	return err
}

// copyInto copies a directory to target. If that fails, it leaves nothing at target.
func copyInto(source, target string) error {
	err := errors.Join(fsx.RemoveAll(fsx.Disk, target), makeLike(fsx.Parent(source), fsx.Parent(target)))
	if err != nil {
		return err
	}
	if err := copyTree(source, target); err != nil {
		return errors.Join(err, fsx.RemoveAll(fsx.Disk, target))
	}
	return nil
}

// makeLike makes the directory target and its missing parents, with the modes of source and its parents.
func makeLike(source, target string) error {
	if fsx.Probe(target).Exists() {
		return nil
	}
	err := errors.Join(makeLike(fsx.Parent(source), fsx.Parent(target)), fsx.MkdirAll(fsx.Disk, target))
	if err != nil {
		return err
	}
	return overlay.Resemble(target, source, fsx.Probe(source).Mode)
}

// copyTree copies a file or a tree. It follows no link, since a running task may be swapping the entries. An entry that
// disappears meanwhile is skipped.
func copyTree(source, target string) error {
	st := fsx.Probe(source)
	if !st.IsDir() && !st.IsRegular() && !st.IsLink() && !st.IsWhiteout() {
		return nil
	}
	from, err := fsx.OpenEntry(fsx.Disk, source, st.Mode)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer from.Close()
	if st.IsRegular() {
		err = copyContent(from, target, st.Size)
	} else {
		err = copyOther(source, target, st)
	}
	if err != nil || st.IsWhiteout() {
		return err
	}
	made, err := fsx.OpenEntry(fsx.Disk, target, st.Mode)
	if err != nil {
		return err
	}
	defer made.Close()
	return made.SetAttrs(fsx.Attrs{
		Mode:   st.Mode,
		UID:    int(st.UID),
		GID:    int(st.GID),
		Mtime:  st.Mtime,
		Xattrs: from.Xattrs(),
	})
}

func copyContent(from fsx.File, target string, size int64) error {
	to, err := fsx.Disk.Open(target, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer to.Close()
	if unix.IoctlFileClone(fsx.Descriptor(to), fsx.Descriptor(from)) == nil {
		return nil
	}
	_, err = fsx.Stream(to, from, size)
	return err
}

// copyOther copies a link, a whiteout, or a directory with all that is in it.
func copyOther(source, target string, st fsx.Stat) (err error) {
	var link string
	var names []string
	if st.IsLink() {
		link, err = fsx.Readlink(source)
	} else if st.IsDir() {
		names, err = fsx.Disk.ReadDir(source)
	}
	if err == nil {
		err = fsx.Disk.Make(target, st.Mode, link, 0)
	}
	for i := 0; err == nil && i < len(names); i++ {
		err = copyTree(source+"/"+names[i], target+"/"+names[i])
	}
	return err
}
