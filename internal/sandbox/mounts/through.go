//go:build linux

package mounts

import (
	"errors"
	"fmt"
	"os"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// makeImagePoints makes the links among entries, and an empty mount point for each of the others.
func (k mask) makeImagePoints(entries []sandbox.ImageEntry) (err error) {
	for _, e := range entries {
		rel := e.Path[len(k.root):]
		err = errors.Join(err, k.mkdirs(fsx.Parent(rel)))
		switch {
		case e.Link != "":
			err = errors.Join(err, os.Symlink(e.Link, k.dir+rel))
		case e.IsDir:
			err = errors.Join(err, k.mkdirs(rel))
		default:
			err = errors.Join(err, os.WriteFile(k.dir+rel, nil, 0o600))
		}
	}
	return err
}

// mountAroundImage mounts an overlay, and then mounts on it the entries in m.Through that it has covered.
func (v *View) mountAroundImage(m sandbox.Mount, lowers []int) error {
	covered, err := unix.Open(m.Path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening %s in the image: %w", m.Path, err)
	}
	defer unix.Close(covered)
	if err := v.mountOverlay(m, lowers); err != nil {
		return err
	}
	top := v.overlays[len(v.overlays)-1].root
	for _, e := range m.Through {
		if e.Link != "" {
			continue
		}
		switch err := bindEntry(covered, top, "."+e.Path[len(m.Path):]); err {
		case nil:
			v.writable = append(v.writable, e.Path)
		case unix.ENOENT, unix.ENOTDIR, unix.ELOOP: // an earlier task has deleted or replaced one of the two
		default:
			return fmt.Errorf("showing %s of the image: %w", e.Path, err)
		}
	}
	return nil
}

// bindEntry mounts the entry at rel in one directory on the entry at rel in another. It follows no link.
func bindEntry(fromDir, toDir int, rel string) error {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	from, err := unix.Openat2(fromDir, rel, how)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	to, err := unix.Openat2(toDir, rel, how)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	return unix.Mount(fsx.FdPath(from), fsx.FdPath(to), "", unix.MS_BIND, "")
}
