//go:build linux

package native

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// GVisor is Namespaces with gVisor's kernel between each command and the host's.
//
// Init builds the same view, and starts a runsc for each command. The first process
// in there is this program again, the deputy, which does for one command what init would.
type GVisor struct {
	Namespaces
	Runsc string // its path
}

func (g GVisor) Launch(o sandbox.Options) (sandbox.Sandbox, error) {
	// runsc must be root. The deputy gives the command its own ids back.
	box, err := launch(boot.Options{Namespaces: true, AsRoot: true, OwnNetwork: o.OwnNetwork, Foreground: o.Foreground})
	if err != nil {
		return nil, &sandbox.MountError{Cause: "the kernel refused a user namespace: " + err.Error()}
	}
	box.guest = &guestOrders{Runsc: g.Runsc, UID: os.Geteuid(), GID: os.Getegid()}
	if o.AsRoot {
		box.guest.UID = 0
		box.guest.GID = 0
	}
	return box, nil
}

// guestOrders are what init needs beyond a Spec, to use gVisor.
type guestOrders struct {
	Runsc    string
	UID, GID int
	Tasks    int // the limit for a command, which only its deputy can count
}

// allowFor raises the limits that the host enforces by what gVisor itself needs.
func (g *guestOrders) allowFor(limits *sandbox.Limits) {
	g.Tasks = limits.Tasks
	if limits.Tasks > 0 {
		limits.Tasks = 4*limits.Tasks + 256
	}
	if limits.Memory > 0 {
		limits.Memory += 64 << 20
	}
}

// These are in the sandbox's /dev, of which a command sees nothing.
const (
	guestFiles = "/dev/.gvisor"
	guestRoot  = guestFiles + "/root"
	runscPath  = guestFiles + "/runsc"
)

const deputyPath = "/run/ws/deputy"

// goferRoot is where runsc has the root mounted, and so how the paths of its descriptors start.
const goferRoot = "/root"

// ownProgram is a path by which to mount this program; /proc/self/exe leads to a mount of another namespace.
func ownProgram() string {
	path, _ := os.Readlink("/proc/self/exe") // then it can't be held, and mounting it says so
	return path
}

// prepareGuest gives runsc a root that has nothing of the host's /proc and /dev. Both programs
// were opened before anything was mounted, so no layer of a task's can stand in for them.
func (v *view) prepareGuest(g *guestOrders) error {
	for source, target := range map[string]string{g.Runsc: runscPath, v.program: deputyPath} {
		if err := v.bind(source, target); err != nil {
			return err
		}
		readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		if err := unix.MountSetattr(unix.AT_FDCWD, target, 0, readOnly); err != nil {
			return err
		}
	}
	err := errors.Join(os.Mkdir(guestRoot, 0o755), mount("/", guestRoot, "", unix.MS_BIND|unix.MS_REC, ""))
	if err != nil {
		return err
	}
	for _, dir := range []string{"/proc", "/dev", "/sys"} {
		if err := mount("tmpfs", guestRoot+dir, "tmpfs", plainMount, "mode=755"); err != nil {
			return err
		}
	}
	return nil
}

// unreachableShares returns those that are sockets or devices, which gVisor passes on to no command.
func unreachableShares(mounts []sandbox.Mount) (paths []string) {
	for _, m := range mounts {
		if m.Kind != sandbox.Bind || m.Source != m.Path {
			continue
		}
		if st := fsx.Probe(m.Path); !st.IsDir() && !st.IsRegular() || fsx.Within(m.Path, "/dev") {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// guestCapabilities are what root has without gVisor, or else what the deputy needs to map the user's ids.
func (in *initProcess) guestCapabilities() []string {
	switching := []string{"CAP_SETUID", "CAP_SETGID", "CAP_KILL"}
	files := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID"}
	switch {
	case in.Guest.UID != 0:
		return slices.Concat(files, switching, []string{"CAP_SETFCAP"})
	case in.SwitchUsers:
		return slices.Concat(files, switching)
	}
	return files
}

// startGuest runs a command under gVisor. It is called on the spawner's thread.
func (in *initProcess) startGuest(c *child, asked request, stdio []int) error {
	bundle, err := os.MkdirTemp(guestFiles, "")
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[1])
	g := newGuest(pair[0], asked.Command.Socket)
	c.guest = g
	streams, err := g.lendStreams(stdio)
	defer streams.close()
	if err != nil {
		return err
	}
	g.container = gvisor.Container{
		Bundle:       bundle,
		Root:         guestRoot,
		Argv:         []string{deputyPath},
		Terminal:     slices.Contains(streams.isTerminal[:], true),
		Passed:       1 + len(stdio),
		Capabilities: in.guestCapabilities(),
	}
	argv, err := g.container.Prepare()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(g.container.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	files := []uintptr{uintptr(streams.input), log.Fd(), log.Fd(), uintptr(pair[1])}
	if g.container.Terminal {
		// runsc takes any one of the three for the terminal.
		files[1] = files[0]
		files[2] = files[0]
	}
	for _, fd := range streams.passed {
		files = append(files, uintptr(fd))
	}
	// In a session of its own, what is typed reaches it only through the client.
	attr := &syscall.ProcAttr{Env: []string{"HOME=/"}, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	c.pid, err = syscall.ForkExec(runscPath, argv, attr)
	if err != nil {
		return fmt.Errorf("starting runsc: %w", err)
	}
	offset, _ := unix.Seek(g.input, 0, io.SeekCurrent) // only a file has one
	go func() {
		// If that fails, runsc has ended, and its log says why.
		_ = send(g.deputy, commission{
			Request:    asked,
			Guest:      *in.Guest,
			IsTerminal: streams.isTerminal[:],
			Offset:     offset,
		})
		g.listen(in, c)
	}()
	return nil
}
