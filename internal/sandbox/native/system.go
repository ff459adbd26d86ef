//go:build linux

package native

import (
	_ "embed"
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

var devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

//go:embed proxy.cjs
var nodeProxyScript []byte

// system is what the fresh /dev and /run carry over from the host's.
type system struct {
	user     int
	terminal string
	files    map[string][]byte
	links    map[string]string
	programs []string // directories
}

func (v *view) holdSystem(terminal string, searched []string) system {
	s := system{
		terminal: terminal,
		files:    map[string][]byte{},
		links:    map[string]string{},
	}
	for _, name := range devices {
		v.hold("/dev/" + name)
	}
	v.hold(terminal)
	// The resolver's configuration often lives in /run, as does all of NixOS.
	if path, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && fsx.Beneath(path, "/run") {
		s.files[path], _ = os.ReadFile(path)
		if hop, _ := os.Readlink("/etc/resolv.conf"); hop != "" {
			hop = filepath.Join("/", strings.TrimPrefix(hop, ".."))
			if fsx.Beneath(hop, "/run") {
				s.files[hop] = s.files[path]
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
func (v *view) carryOver(s *system, dir string) {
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

func (v *view) mountSystem(s system) error {
	unix.Umask(0)
	if err := mountFresh(s.user); err != nil {
		return err
	}
	v.writable = append(v.writable, "/proc", "/dev", "/run", "/dev/pts")
	v.devices = []string{"/dev/pts"}
	err := v.bindDevices(s.terminal)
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
	return errors.Join(err, writeFiles(s.files))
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

func (v *view) bindDevices(terminal string) (err error) {
	nodes := map[string]string{}
	for _, name := range devices {
		nodes["/dev/"+name] = "/dev/" + name
	}
	if terminal != "" {
		nodes["/dev/console"] = terminal // where ttyname(3) will find it
	}
	for path, source := range nodes {
		if _, present := v.handles[source]; present {
			err = errors.Join(err, unix.Mknod(path, unix.S_IFREG|0o666, 0))
			err = errors.Join(err, mount(v.held(source), path, "", unix.MS_BIND, ""))
			v.devices = append(v.devices, path)
		}
	}
	return err
}

// bindKernelControls is for the parts of /proc that obey root by uid alone.
// As mounts of their own they end up read-only.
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

func writeFiles(files map[string][]byte) (err error) {
	for path, data := range files {
		err = errors.Join(err, os.MkdirAll(fsx.Parent(path), 0o755), os.WriteFile(path, data, 0o644))
	}
	return err
}

func giveFiles(files []sandbox.File) error {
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
