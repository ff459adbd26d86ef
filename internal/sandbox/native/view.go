//go:build linux

package native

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

// view builds the filesystem that commands see, by mounting over the host's.
type view struct {
	// handles holds what will be covered, opened beforehand. As /proc/self/fd/N
	// they also get past the limits on what a mount option can spell.
	handles  map[string]int
	overlays []mounted
	writable []string
	devices  []string
	masks    int
	program  string // the path of this one, if it is needed for gVisor

	notes     int            // the directory for a lift's note, on a mount that stays writable
	noteFiles map[string]int // those in it that are open, by name
	lifting   sync.Mutex     // held while a directory is lifted
}

// mounted is an overlay, with what is needed to tell where a directory lives.
type mounted struct {
	path        string
	root, upper int
	upperPath   string // outside the sandbox
	lowers      []int
	restacked   bool // the last of those is an overlay too
	showsReal   bool // the last of those shows the real directory
}

func buildView(spec orders) (*view, error) {
	mounts := spec.Mounts
	v := &view{handles: map[string]int{}, noteFiles: map[string]int{}}
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	for _, m := range mounts {
		for _, path := range slices.Concat([]string{m.Path, m.Source, m.Work, m.Image}, m.Lowers, m.Points) {
			v.hold(path)
		}
	}
	if spec.Guest != nil {
		v.program = ownProgram()
		v.hold(v.program)
		v.hold(spec.Guest.Runsc)
	}
	system := v.holdSystem(spec.Terminal, spec.Searched)
	system.user = spec.User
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
	if err := v.mountSystem(system); err != nil {
		return nil, err
	}
	for i, m := range mounts {
		if err := v.mountOne(m, lowers[i]); err != nil && !v.canDoWithout(m) {
			return nil, err
		}
	}
	return v, v.freeze()
}

func (v *view) canDoWithout(m sandbox.Mount) bool {
	var st unix.Stat_t
	isGone := unix.Stat(v.held(m.Path), &st) != nil || st.Nlink == 0
	return m.Optional && isGone
}

func (v *view) hold(path string) {
	if _, held := v.handles[path]; !held && path != "" {
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			v.handles[path] = fd
		}
	}
}

// held names what was at path before anything was mounted.
func (v *view) held(path string) string {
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

func (v *view) mountOne(m sandbox.Mount, lowers []int) error {
	switch m.Kind {
	case sandbox.Cover:
		if !fsx.Probe(m.Path).Exists() {
			return nil
		}
		if len(m.StandIns) > 0 {
			v.masks++
			file := sandbox.File{
				Path:    fmt.Sprint("/run/ws/stand-in-", v.masks),
				Content: m.StandIns[0].Content,
				Covers:  m.Path,
			}
			return giveFiles([]sandbox.File{file})
		}
		return v.cover(m.Path)
	case sandbox.ReadOnly:
		return v.bind(m.Path, m.Path)
	case sandbox.Bind:
		v.writable = append(v.writable, m.Path)
		if m.Source == m.Path {
			v.devices = append(v.devices, m.Path)
		}
		return v.bind(m.Source, m.Path)
	}
	return v.mountOverlay(m, lowers)
}

func (v *view) mountOverlay(m sandbox.Mount, lowers []int) error {
	if err := v.makePoint(m.Path, m.Source); err != nil {
		return err
	}
	// volatile, because unmounting would otherwise sync the whole filesystem.
	// With an index, the kernel refuses an upper directory that a sandbox which is still ending has mounted.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile,index=off",
		layerList(lowers), v.held(m.Source), v.held(m.Work))
	if err := mount("ws", m.Path, "overlay", 0, options); err != nil {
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

func (v *view) bind(source, target string) error {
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

// makePoint creates a mount point in one of the fresh filesystems. Elsewhere it
// must be there already: making it would change the workspace.
func (v *view) makePoint(path, like string) error {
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
func (v *view) isFresh(path string) bool {
	mountedAbove := func(dir string) bool {
		return dir != "/" && dir != "/dev" && dir != "/run" && fsx.Beneath(path, dir)
	}
	return fsx.WithinAny(path, []string{"/dev", "/run"}) && !slices.ContainsFunc(v.writable, mountedAbove)
}

func (v *view) cover(path string) error {
	if fsx.Probe(path).IsDir() {
		return mount("tmpfs", path, "tmpfs", 0, "mode=755,size=4k")
	}
	return mount(v.held("/dev/null"), path, "", unix.MS_BIND, "")
}

// freeze makes every mount read-only and deviceless, then lifts that for ours.
func (v *view) freeze() error {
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
		// The host may insist.
		_ = unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NODEV})
	}
	return os.Chdir("/")
}
