//go:build linux

package native

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

var devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

//go:embed proxy.cjs
var nodeProxyScript []byte

const sshIncludes = "/etc/ssh/ssh_config.d"

// system is what the fresh /dev and /run carry over from the host's.
type system struct {
	terminal string
	files    map[string][]byte
	links    map[string]string
	ssh      map[string][]byte
}

func (v *view) holdSystem(terminal string) system {
	s := system{terminal: terminal, files: map[string][]byte{}, links: map[string]string{}, ssh: map[string][]byte{}}
	for _, name := range devices {
		v.hold("/dev/" + name)
	}
	v.hold(terminal)
	// The resolver's configuration often lives in /run, as does all of NixOS.
	if path, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && fsx.Beneath(path, "/run") {
		s.files[path], _ = os.ReadFile(path)
		if hop, _ := os.Readlink("/etc/resolv.conf"); hop != "" {
			if hop = filepath.Join("/", strings.TrimPrefix(hop, "..")); fsx.Beneath(hop, "/run") {
				s.files[hop] = s.files[path]
			}
		}
	}
	for _, path := range []string{"/run/current-system", "/run/opengl-driver"} {
		if target, err := os.Readlink(path); err == nil {
			s.links[path] = target
		}
	}
	// Root's files look like nobody's in here, and ssh refuses to include those.
	if os.Geteuid() != 0 {
		entries, _ := os.ReadDir(sshIncludes)
		for _, entry := range entries {
			path := sshIncludes + "/" + entry.Name()
			s.ssh[path], _ = os.ReadFile(path)
		}
	}
	return s
}

func (v *view) mountSystem(s system) error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	unix.Umask(0)
	err := errors.Join(
		mount("proc", "/proc", "proc", plain|unix.MS_NOEXEC, ""),
		mount("tmpfs", "/dev", "tmpfs", plain, "mode=755"),
		mount("tmpfs", "/run", "tmpfs", plain, "mode=755"),
	)
	if err == nil {
		err = errors.Join(unix.Mkdir("/dev/pts", 0o755), unix.Mkdir("/dev/shm", 0o1777), unix.Mkdir("/run/lock", 0o1777),
			unix.Mkdir("/run/user", 0o755), unix.Mkdir(fmt.Sprint("/run/user/", os.Geteuid()), 0o700),
			mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"))
	}
	if err != nil {
		return err
	}
	v.writable, v.devices = []string{"/proc", "/dev", "/run", "/dev/pts"}, []string{"/dev/pts"}
	nodes := map[string]string{}
	for _, name := range devices {
		nodes["/dev/"+name] = "/dev/" + name
	}
	if s.terminal != "" {
		nodes["/dev/console"] = s.terminal // where ttyname(3) will find it
	}
	for path, source := range nodes {
		if _, present := v.handles[source]; present {
			err = errors.Join(err, unix.Mknod(path, unix.S_IFREG|0o666, 0), mount(v.held(source), path, "", unix.MS_BIND, ""))
			v.devices = append(v.devices, path)
		}
	}
	for name, target := range map[string]string{"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"} {
		s.links["/dev/"+name] = target
	}
	for path, target := range s.links {
		err = errors.Join(err, unix.Symlink(target, path))
	}
	if len(s.ssh) > 0 {
		err = errors.Join(err, mount("tmpfs", sshIncludes, "tmpfs", plain, "mode=755"), writeFiles(s.ssh))
	}
	if os.Geteuid() == 0 {
		// These obey root by uid alone. As mounts of their own they end up read-only.
		for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi", "/proc/scsi", "/proc/driver", "/proc/mtrr"} {
			if fsx.Probe(path).Exists() {
				err = errors.Join(err, mount(path, path, "", unix.MS_BIND, ""))
			}
		}
	}
	return errors.Join(err, writeFiles(s.files))
}

func writeFiles(files map[string][]byte) (err error) {
	for path, data := range files {
		err = errors.Join(err, os.MkdirAll(fsx.Parent(path), 0o755), os.WriteFile(path, data, 0o644))
	}
	return err
}
