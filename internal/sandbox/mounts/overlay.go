//go:build linux

package mounts

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

func (v *View) mountOverlay(m sandbox.Mount, lowers []int) error {
	if err := v.makePoint(m.Path, m.Source); err != nil {
		return err
	}
	// volatile, because unmounting would otherwise sync the whole filesystem.
	// noatime, because sealing tells a copied-up file by its access time.
	// With an index, the kernel refuses an upper directory that a sandbox which is still ending has mounted.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile,index=off",
		layerList(lowers), v.held(m.Source), v.held(m.Work))
	if err := mount("ws", m.Path, "overlay", unix.MS_NOATIME, options); err != nil {
		return err
	}
	root, err := unix.Open(m.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	v.writable = append(v.writable, m.Path)
	v.overlays = append(v.overlays, mounted{
		path: m.Path, root: root, upper: v.handles[m.Source], upperPath: m.Source, lowers: lowers,
		restacked: m.Restack && m.Real == sandbox.Whole, showsReal: m.Real == sandbox.Whole,
	})
	// The kernel makes these with mode 000, on which the user's rm -rf would fail.
	for _, name := range []string{"work", "work/incompat", "work/incompat/volatile", "work/incompat/volatile/dirty"} {
		_ = unix.Fchmodat(v.handles[m.Work], name, 0o700, 0)
	}
	return err
}

func layerList(fds []int) string {
	names := make([]string, len(fds))
	for i, fd := range fds {
		names[i] = fsx.FdPath(fd)
	}
	return strings.Join(names, ":")
}

// enterRoot makes an overlay the sandbox's root. The host's root stays mounted, since the kernel takes layers only from
// attached mounts, but the sandbox's own /dev then covers it.
func (v *View) enterRoot(m sandbox.Mount, lowers []int) error {
	const place = "/dev/root"
	m.Path = place
	if err := errors.Join(unix.Mkdir(place, 0o755), v.mountOverlay(m, lowers)); err != nil {
		return &sandbox.MountError{Path: "/", Cause: "the sandbox's root: " + err.Error()}
	}
	v.overlays[0].path = "/"
	v.writable = []string{"/"}
	if err := unix.PivotRoot(place, place+"/dev"); err != nil {
		return fmt.Errorf("changing the sandbox's root: %w", err)
	}
	return os.Chdir("/")
}

func (v *View) mountedOverlays() []mounted {
	if v == nil {
		return nil
	}
	return v.overlays
}

// Overlay returns a descriptor of the top directory of the overlay at path. The descriptor stays the View's.
func (v *View) Overlay(path string) (int, error) {
	for _, m := range v.mountedOverlays() {
		if m.path == path {
			return m.root, nil
		}
	}
	return -1, fmt.Errorf("there is no overlay at %s", path)
}

// Refresh makes the overlays look the real files up again, apart from the overlays at the paths in except. It
// reconfigures each mount with no change, on which the kernel drops the cached names that nothing is using.
func (v *View) Refresh(except []string) error {
	for _, m := range v.mountedOverlays() {
		if slices.Contains(except, m.path) {
			continue
		}
		err := reconfigure(m.root, "rw")
		if err == nil && m.restacked {
			err = reconfigure(m.lowers[len(m.lowers)-1], "ro") // it has no upper directory
		}
		if err != nil {
			return fmt.Errorf("refreshing the overlay on %s: %w", m.path, err)
		}
	}
	return nil
}

// reconfigure must be given the access that the mount already has, since the kernel otherwise assumes "rw".
func reconfigure(mount int, access string) error {
	picked, err := unix.Fspick(mount, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(picked)
	if err := unix.FsconfigSetFlag(picked, access); err != nil {
		return err
	}
	return unix.FsconfigReconfigure(picked)
}
