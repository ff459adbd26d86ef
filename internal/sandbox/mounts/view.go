//go:build linux

package mounts

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// View is a sandbox's tree of mounts. A sandbox without namespaces has a nil View, which Overlay, Refresh, PauseCopyUps
// and StopCopyUps accept.
type View struct {
	// handles holds a descriptor for each path that a mount may cover, opened beforehand. Written as /proc/self/fd/N, a
	// path also gets past the limits on what a mount option can spell.
	handles  map[string]int
	overlays []mounted // parents first
	writable []string  // the mount points that stay writable
	devices  []string  // the mount points on which devices work
	masks    int       // how many masks and stand-ins there are, for naming the next

	notes     int            // the directory for notes, on a mount that stays writable
	noteFiles map[string]int // the notes that are open, by name
	copyingUp sync.Mutex     // held during a copy-up
}

// mounted is an overlay, with descriptors of its parts that tell which layer holds a path.
type mounted struct {
	path        string
	root, upper int
	upperPath   string // outside the sandbox
	lowers      []int  // topmost first
	restacked   bool   // the last lower layer is an overlay too
	showsReal   bool   // the last lower layer shows the real directory
}

// Build mounts what spec describes. user is the user's id outside the sandbox, and notes is the open directory of the
// control socket. runsc is the path of gVisor's runtime, or "" if the sandbox does not use gVisor. If the kernel
// refuses a mount, the error is a *sandbox.MountError.
func Build(spec sandbox.Spec, user, notes int, runsc string) (*View, error) {
	mounts := spec.Mounts
	v := &View{handles: map[string]int{}, notes: notes, noteFiles: map[string]int{}}
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	for _, m := range mounts {
		for _, path := range slices.Concat([]string{m.Path, m.Source, m.Work, m.Image}, m.Lowers, m.Points) {
			if path != spec.At { // that point is a directory, whatever the host has there
				v.hold(path)
			}
		}
	}
	programs := v.holdGuestPrograms(runsc)
	system := v.holdSystem(spec.Searched)
	// Masks are made in a tmpfs that the new /dev then covers.
	if err := mount("tmpfs", "/dev", "tmpfs", 0, "mode=700"); err != nil {
		return nil, err
	}
	lowers := make([][]int, len(mounts))
	for i, m := range mounts {
		if m.Kind != sandbox.Overlay {
			continue
		}
		layers, err := v.lowers(m)
		if err != nil && !v.canDoWithout(m) {
			cause := fmt.Sprintf("preparing the overlay on %s: %v", m.Path, err)
			return nil, &sandbox.MountError{Path: m.Path, Cause: cause}
		}
		lowers[i] = layers
	}
	if len(mounts) > 0 && mounts[0].Path == "/" {
		if err := v.enterRoot(mounts[0], lowers[0]); err != nil {
			return nil, err
		}
		mounts, lowers = mounts[1:], lowers[1:]
	}
	if err := v.mountSystem(system, user); err != nil {
		return nil, err
	}
	for i, m := range mounts {
		if err := v.mountOne(m, lowers[i]); err != nil && !v.canDoWithout(m) {
			return nil, err
		}
	}
	if err := v.makeReadOnly(); err != nil {
		return nil, err
	}
	if err := GiveFiles(spec.Files); err != nil {
		return nil, err
	}
	if err := v.showAgain(spec.Project, spec.At); err != nil || runsc == "" {
		return v, err
	}
	return v, v.prepareGuest(programs)
}

// showAgain shows a directory of the view at a second path, unless that is "". It must follow all other mounts, so that
// whatever is covered or read-only in the directory is so at both paths.
func (v *View) showAgain(dir, at string) error {
	if at == "" {
		return nil
	}
	point, err := fsx.Disk.Open(at, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		defer point.Close()
		err = unix.Mount(dir, fsx.PathOf(point), "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err != nil {
		return fmt.Errorf("putting the project at %s, which an earlier task may have deleted or replaced: %w", at, err)
	}
	return nil
}

// Writable lists the mount points beneath which commands can write.
func (v *View) Writable() []string { return v.writable }

// canDoWithout reports whether m is optional and its real path has been deleted.
func (v *View) canDoWithout(m sandbox.Mount) bool {
	var st unix.Stat_t
	isGone := unix.Stat(v.held(m.Path), &st) != nil || st.Nlink == 0
	return m.Optional && isGone
}

// hold opens a path, so that held can still reach it after a mount has covered it.
func (v *View) hold(path string) {
	if _, held := v.handles[path]; !held && path != "" {
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			v.handles[path] = fd
		}
	}
}

// held returns a path to the file that hold opened. If hold failed, the path leads nowhere.
func (v *View) held(path string) string {
	fd, ok := v.handles[path]
	if !ok {
		fd = -1
	}
	return fsx.FdPath(fd)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		what := strings.TrimPrefix(kind+" on "+target, " on ")
		return &sandbox.MountError{Path: target, Cause: fmt.Sprintf("the kernel refused to mount %s: %v", what, err)}
	}
	return nil
}

func (v *View) mountOne(m sandbox.Mount, lowers []int) error {
	switch m.Kind {
	case sandbox.Cover:
		// What is to be hidden may go at any moment, as another program's file in /tmp does.
		if err := v.coverOne(m); err != nil && fsx.Probe(m.Path).Exists() {
			return err
		}
		return nil
	case sandbox.ReadOnly:
		return v.bind(m.Path, m.Path)
	case sandbox.Bind:
		v.writable = append(v.writable, m.Path)
		if m.Source == m.Path {
			v.devices = append(v.devices, m.Path)
		}
		return v.bind(m.Source, m.Path)
	}
	if len(m.Through) > 0 {
		return v.mountAroundImage(m, lowers)
	}
	return v.mountOverlay(m, lowers)
}

// coverOne hides a real path behind its stand-in, or behind something empty.
func (v *View) coverOne(m sandbox.Mount) error {
	if !fsx.Probe(m.Path).Exists() {
		return nil
	}
	if len(m.Points)+len(m.Copies) > 0 {
		if err := mount("tmpfs", m.Path, "tmpfs", 0, "mode=755"); err != nil {
			return err
		}
		m.Real = sandbox.Empty
		return mask{dir: m.Path, root: m.Path, like: []string{v.held(m.Path)}}.standIn(m, v.held)
	}
	if len(m.StandIns) == 0 {
		return v.cover(m.Path)
	}
	v.masks++
	file := sandbox.File{Path: fmt.Sprint("/run/ws/stand-in-", v.masks), Content: m.StandIns[0].Content, Covers: m.Path}
	return GiveFiles([]sandbox.File{file})
}

func (v *View) bind(source, target string) error {
	if err := v.makePoint(target, source); err != nil {
		return err
	}
	// Through a descriptor, so that a link which an earlier step left here can't redirect the mount.
	point, err := fsx.Disk.Open(target, unix.O_PATH)
	if err == nil {
		defer point.Close()
		err = unix.Mount(v.held(source), fsx.PathOf(point), "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err != nil {
		return fmt.Errorf("passing %s into the sandbox: %w", target, err)
	}
	return nil
}

// makePoint creates a mount point in the sandbox's own /dev or /run. Anywhere else the point must exist already, since
// making it would change the workspace.
func (v *View) makePoint(path, like string) error {
	if st := fsx.Probe(path); st.Exists() && !st.IsLink() {
		return nil
	}
	if !v.isFresh(path) {
		return fmt.Errorf(
			"%s must be mounted, but is deleted or a link in this workspace; discard that change first", path)
	}
	if info, err := os.Stat(v.held(like)); err == nil && !info.IsDir() {
		return errors.Join(os.MkdirAll(fsx.Parent(path), 0o755), unix.Mknod(path, unix.S_IFREG|0o600, 0))
	}
	return os.MkdirAll(path, 0o755)
}

// isFresh reports whether path is in the sandbox's own /dev or /run, and not in something mounted there.
func (v *View) isFresh(path string) bool {
	mountedAbove := func(dir string) bool {
		return dir != "/" && dir != "/dev" && dir != "/run" && fsx.Beneath(path, dir)
	}
	return fsx.WithinAny(path, []string{"/dev", "/run"}) && !slices.ContainsFunc(v.writable, mountedAbove)
}

func (v *View) cover(path string) error {
	if fsx.Probe(path).IsDir() {
		return mount("tmpfs", path, "tmpfs", 0, "mode=755,size=4k")
	}
	return mount(v.held("/dev/null"), path, "", unix.MS_BIND, "")
}

// makeReadOnly makes every mount read-only and without devices, and then exempts v.writable and v.devices.
func (v *View) makeReadOnly() error {
	const closed = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV
	err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: closed})
	if err != nil {
		return fmt.Errorf("making the root read-only (needs Linux 5.12): %w", err)
	}
	for _, path := range v.writable {
		err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
		if err != nil && err != unix.EPERM { // a share of what the host has read-only stays so
			return fmt.Errorf("making %s writable: %w", path, err)
		}
	}
	for _, path := range v.devices {
		// This fails if the host's own mount forbids devices.
		_ = unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NODEV})
	}
	return os.Chdir("/")
}
