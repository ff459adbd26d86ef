//go:build linux

package mounts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// Devices names the host's devices that every command can use, in /dev.
var Devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

// system is what the sandbox's own /dev and /run carry over from the host's.
type system struct {
	files    []sandbox.File
	links    map[string]string
	programs []string // directories of PATH
}

// holdSystem reads or opens those parts of the host's /dev and /run, before they are covered.
func (v *View) holdSystem(searched []string) system {
	s := system{links: map[string]string{}}
	for _, name := range Devices {
		v.hold("/dev/" + name)
	}
	v.hold("/dev") // for NameTerminal
	// The resolver's configuration often lives in /run, as does all of NixOS.
	if path, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && fsx.Beneath(path, "/run") {
		content, _ := os.ReadFile(path)
		s.files = append(s.files, sandbox.File{Path: path, Content: string(content)})
		if hop, _ := os.Readlink("/etc/resolv.conf"); hop != "" {
			hop = filepath.Join("/", strings.TrimPrefix(hop, ".."))
			if fsx.Beneath(hop, "/run") {
				s.files = append(s.files, sandbox.File{Path: hop, Content: string(content)})
			}
		}
	}
	for _, path := range []string{"/run/current-system", "/run/opengl-driver"} {
		if target, err := os.Readlink(path); err == nil {
			s.links[path] = target
		}
	}
	for _, dir := range searched {
		v.carryOver(&s, dir)
	}
	return s
}

// carryOver keeps a directory of PATH that is in /run or /dev/shm, or that is reached by a link there.
func (v *View) carryOver(s *system, dir string) {
	if !filepath.IsAbs(dir) || !fsx.WithinAny(fsx.Parent(dir), []string{"/run", "/dev/shm"}) {
		return
	}
	for end := len("/run/"); end <= len(dir); end++ {
		if end < len(dir) && dir[end] != '/' || !fsx.Probe(dir[:end]).IsLink() {
			continue
		}
		target, err := filepath.EvalSymlinks(dir[:end])
		if err == nil {
			s.links[dir[:end]] = target
			v.carryOver(s, target+dir[end:])
		}
		return
	}
	// A socket would be a way out, even on a read-only mount.
	children, err := fsx.List(dir)
	mayHoldSocket := func(c fsx.Child) bool { return !c.IsRegular() && !c.IsLink() }
	if err == nil && len(children) > 0 && !slices.ContainsFunc(children, mayHoldSocket) &&
		!slices.Contains(s.programs, dir) {
		v.hold(dir)
		s.programs = append(s.programs, dir)
	}
}

const plainMount = unix.MS_NOSUID | unix.MS_NODEV

func (v *View) mountSystem(s system, user int) error {
	unix.Umask(0)
	if err := mountFresh(user); err != nil {
		return err
	}
	v.writable = append(v.writable, "/proc", "/dev", "/run", "/dev/pts")
	v.devices = []string{"/dev/pts"}
	err := v.bindDevices()
	s.links["/dev/ptmx"] = "pts/ptmx"
	s.links["/dev/fd"] = "/proc/self/fd"
	s.links["/dev/stdin"] = "fd/0"
	s.links["/dev/stdout"] = "fd/1"
	s.links["/dev/stderr"] = "fd/2"
	for path, target := range s.links {
		err = errors.Join(err, os.MkdirAll(fsx.Parent(path), 0o755), unix.Symlink(target, path))
	}
	for _, dir := range s.programs {
		err = errors.Join(err, v.bind(dir, dir))
	}
	if os.Geteuid() == 0 {
		err = errors.Join(err, bindKernelControls())
	}
	return errors.Join(err, GiveFiles(s.files))
}

// mountFresh gives the sandbox a /proc, /dev and /run of its own.
func mountFresh(user int) error {
	err := errors.Join(
		mount("proc", "/proc", "proc", plainMount|unix.MS_NOEXEC, ""),
		mount("tmpfs", "/dev", "tmpfs", plainMount, "mode=755"),
		mount("tmpfs", "/run", "tmpfs", plainMount, "mode=755"),
	)
	if err != nil {
		return err
	}
	return errors.Join(
		unix.Mkdir("/dev/pts", 0o755),
		unix.Mkdir("/dev/shm", 0o1777),
		unix.Mkdir("/run/lock", 0o1777),
		unix.Mkdir("/run/user", 0o755),
		unix.Mkdir(fmt.Sprint("/run/user/", user), 0o700),
		mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"),
	)
}

func (v *View) bindDevices() (err error) {
	for _, name := range Devices {
		path := "/dev/" + name
		if _, present := v.handles[path]; present {
			err = errors.Join(err, unix.Mknod(path, unix.S_IFREG|0o666, 0))
			err = errors.Join(err, mount(v.held(path), path, "", unix.MS_BIND, ""))
			v.devices = append(v.devices, path)
		}
	}
	return err
}

// bindKernelControls protects the parts of /proc that obey root by its uid alone. It makes each a mount of its own,
// which then becomes read-only with all the others.
func bindKernelControls() (err error) {
	paths := []string{
		"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs",
		"/proc/acpi", "/proc/scsi", "/proc/driver", "/proc/mtrr",
	}
	for _, path := range paths {
		if fsx.Probe(path).Exists() {
			err = errors.Join(err, mount(path, path, "", unix.MS_BIND, ""))
		}
	}
	return err
}

// GiveFiles creates files in the sandbox's own /run, and mounts each over the real file that it Covers, if any.
func GiveFiles(files []sandbox.File) error {
	for _, f := range files {
		err := os.MkdirAll(fsx.Parent(f.Path), 0o755)
		if f.Link != "" {
			err = errors.Join(err, os.Symlink(f.Link, f.Path))
		} else {
			err = errors.Join(err, os.WriteFile(f.Path, []byte(f.Content), 0o644))
		}
		if err == nil && f.Covers != "" && fsx.Probe(f.Covers).IsRegular() {
			err = unix.Mount(f.Path, f.Covers, "", unix.MS_BIND, "")
		}
		if err != nil {
			return fmt.Errorf("giving the task %s: %w", f.Path, err)
		}
	}
	return nil
}

// These paths exist in a view that was built for gVisor. A command under gVisor sees nothing of the view's /dev.
const (
	GuestFiles    = "/dev/.gvisor"        // a directory for runsc's bundles
	GuestRoot     = GuestFiles + "/root"  // the view again, without the host's /proc, /dev and /sys
	RunscPath     = GuestFiles + "/runsc" // gVisor's runtime
	GuestInitPath = "/run/ws/guest-init"  // this program, to be the first process under gVisor
)

// holdGuestPrograms opens runsc and this program before anything is mounted, so that no layer of a task's can stand in
// for them. It returns the place in the view for each.
func (v *View) holdGuestPrograms(runsc string) map[string]string {
	if runsc == "" {
		return nil
	}
	// The link itself leads to a mount of another namespace. If it can't be read, mounting the program says so.
	own, _ := os.Readlink("/proc/self/exe")
	v.hold(own)
	v.hold(runsc)
	return map[string]string{runsc: RunscPath, own: GuestInitPath}
}

// prepareGuest mounts the programs from holdGuestPrograms, and GuestRoot.
func (v *View) prepareGuest(programs map[string]string) error {
	for source, target := range programs {
		if err := v.bind(source, target); err != nil {
			return err
		}
		readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		if err := unix.MountSetattr(unix.AT_FDCWD, target, 0, readOnly); err != nil {
			return err
		}
	}
	err := errors.Join(os.Mkdir(GuestRoot, 0o755), mount("/", GuestRoot, "", unix.MS_BIND|unix.MS_REC, ""))
	if err != nil {
		return err
	}
	for _, dir := range []string{"/proc", "/dev", "/sys"} {
		if err := mount("tmpfs", GuestRoot+dir, "tmpfs", plainMount, "mode=755"); err != nil {
			return err
		}
	}
	return nil
}
