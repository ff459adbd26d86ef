//go:build linux

package native

import (
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// guestOrders are what init needs, beyond a Spec, to run commands under gVisor.
type guestOrders struct {
	Runsc    string // the path of gVisor's runtime
	UID, GID int    // the ids that commands are to have
	Tasks    int    // the limit on tasks for each command, which only its guest init can count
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

// unreachableShares returns the shared paths that are sockets or devices, which gVisor passes on to no command.
func unreachableShares(all []sandbox.Mount) (paths []string) {
	for _, m := range all {
		if m.Kind != sandbox.Bind || m.Source != m.Path {
			continue
		}
		if st := fsx.Probe(m.Path); !st.IsDir() && !st.IsRegular() || fsx.Within(m.Path, "/dev") {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// guestCapabilities returns the capabilities of the guest init: those that root would have without gVisor, or else
// those that the guest init needs to map the user's ids.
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
func (in *initProcess) startGuest(c *child, asked runRequest, stdio []int) error {
	bundle, err := os.MkdirTemp(mounts.GuestFiles, "")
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
		Root:         mounts.GuestRoot,
		Argv:         []string{mounts.GuestInitPath},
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
	c.pid, err = syscall.ForkExec(mounts.RunscPath, argv, attr)
	if err != nil {
		return fmt.Errorf("starting runsc: %w", err)
	}
	offset, _ := unix.Seek(g.input, 0, io.SeekCurrent) // only a file has one
	go func() {
		// If that fails, runsc has ended, and its log says why.
		_ = send(g.wire, guestStart{asked, *in.Guest, streams.isTerminal[:], offset})
		g.listen(in, c)
	}()
	return nil
}

// lentStreams are the descriptors that runsc gets in place of a command's standard streams.
type lentStreams struct {
	input      int   // the terminal, if there is one: gVisor takes no other descriptor for that
	passed     []int // one for each stream
	isTerminal [3]bool
	opened     []int // to close once runsc has started
}

func (s *lentStreams) close() { rawfd.Close(s.opened...) }

// lendStreams opens new descriptors for a command's streams. gVisor gets none of the client's own descriptors: it would
// make them non-blocking for all who share them, and write to a file from its start.
func (g *guest) lendStreams(stdio []int) (_ *lentStreams, err error) {
	s := &lentStreams{}
	s.input, err = unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	s.opened = append(s.opened, s.input)
	for i := 0; err == nil && i < len(stdio); i++ {
		var fd int
		if i == 2 && isSameFile(stdio[1], stdio[2]) {
			s.passed = append(s.passed, s.passed[1]) // so that the two keep their order
			s.isTerminal[2] = s.isTerminal[1]
			break
		}
		s.isTerminal[i] = term.IsTerminal(stdio[i])
		fd, err = g.lend(stdio[i], i == 0, s.isTerminal[i])
		s.opened = append(s.opened, fd)
		s.passed = append(s.passed, fd)
		if s.isTerminal[i] {
			s.input = fd
		}
	}
	return s, err
}

func isSameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil &&
		first.Dev == second.Dev && first.Ino == second.Ino
}

// lend returns the descriptor for one stream: the same pipe or device opened again, a duplicate for a terminal or an
// input file, or else a pipe that init copies.
func (g *guest) lend(fd int, isInput, isTerminal bool) (int, error) {
	mode := unix.O_WRONLY
	if isTerminal {
		mode = unix.O_RDWR
	} else if isInput {
		mode = unix.O_RDONLY
	}
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // the same call has worked in guardStreams
	if kind := st.Mode & unix.S_IFMT; kind == unix.S_IFIFO || kind == unix.S_IFCHR {
		if own, err := unix.Open(fsx.FdPath(fd), mode|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err == nil {
			return own, unix.SetNonblock(own, false)
		}
	}
	shared, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil || isTerminal {
		return shared, err
	}
	if isInput && fsx.Mode(st.Mode).IsRegular() {
		g.input = shared
		return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return shared, err
	}
	if isInput {
		go pump(pipe[1], shared)
		return pipe[0], nil
	}
	g.copying.Go(func() { pump(shared, pipe[0]) })
	return pipe[1], nil
}

// pump copies between two descriptors, and closes both: that tells the command if the other side has gone.
func pump(to, from int) {
	writer, reader := os.NewFile(uintptr(to), "output"), os.NewFile(uintptr(from), "input")
	_, _ = io.Copy(writer, reader)
	writer.Close()
	reader.Close()
}
