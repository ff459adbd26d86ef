//go:build linux

package native

import (
	"io"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// guestOrders are what init needs, beyond a Spec, to run commands under gVisor.
type guestOrders struct {
	Runsc    string // the path of gVisor's runtime
	UID, GID int    // the ids that commands are to have
	Tasks    int    // the limit on tasks, which only the keeper can count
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
// those that the guest init needs to map the user's ids. CAP_SETUID is always among them, for asMarkedOwner.
func (in *initProcess) guestCapabilities() []string {
	switching := []string{"CAP_SETUID", "CAP_SETGID", "CAP_KILL"}
	files := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID"}
	switch {
	case in.Guest.UID != 0:
		return slices.Concat(files, switching, []string{"CAP_SETFCAP"})
	case in.SwitchUsers:
		return slices.Concat(files, switching)
	}
	return append(files, "CAP_SETUID")
}

// startGuest runs a command under gVisor. The first command boots the kernel, and later commands join that kernel. The
// caller holds both of init's locks.
func (in *initProcess) startGuest(c *child, asked runRequest, stdio []int) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	g := newGuest(pair[0], asked.Command.Socket)
	c.guest = g
	streams, err := g.lendStreams(stdio)
	streams.pass(pair[1])
	joins := in.kernel.isAlive()
	if err == nil && !joins {
		err = in.bootKernel(streams)
	}
	if err != nil || !joins {
		streams.close()
	}
	if err != nil {
		return err
	}
	g.kernel = in.kernel
	in.guests[c] = true
	offset, _ := unix.Seek(g.input, 0, io.SeekCurrent) // only a file has one
	go g.begin(guestStart{asked, *in.Guest, in.SwitchUsers, streams.isTerminal[:], offset})
	go func() {
		runsc := g.kernel.boot
		if joins {
			runsc = in.joinKernel(g.kernel, streams)
			streams.close()
		}
		in.awaitGuest(c, runsc)
	}()
	return nil
}

// awaitGuest follows a command under gVisor to its end. runsc is the call that starts the command's guest init.
func (in *initProcess) awaitGuest(c *child, runsc *runscProcess) {
	g := c.guest
	g.listen(c)
	in.Lock()
	delete(in.guests, c)
	c.done.Store(true)
	in.Unlock()
	in.finish(c, g.finish(runsc, in.stopReason(c, true) != ""))
}

// killGuest has a command's guest init kill the command's processes. The task can have stopped that guest init. So if
// the command is still there after a while, killGuest ends the kernel, and with it every command.
func (in *initProcess) killGuest(c *child) {
	const tick = 50 * time.Millisecond
	go c.guest.tell(stopRequest{})
	for waited := time.Duration(0); !c.done.Load(); waited += tick {
		in.running.Lock() // the time of a pause does not count
		in.Lock()
		patience := 10 * time.Second
		if len(in.guests) == 1 {
			patience = time.Second // no other command would suffer
		}
		in.Unlock()
		if waited >= patience && !c.done.Load() {
			in.killAll("")
		}
		in.running.Unlock()
		select {
		case <-c.left:
		case <-time.After(tick):
		}
	}
}

// lentStreams are the descriptors that runsc gets in place of a command's standard streams.
type lentStreams struct {
	input      int   // the terminal, if there is one: gVisor takes no other descriptor for that
	passed     []int // one for each stream, and then the sockets to init
	isTerminal [3]bool
	opened     []int // to close once runsc has started
}

// pass adds a descriptor for the guest init, and takes it over.
func (s *lentStreams) pass(fd int) {
	s.passed = append(s.passed, fd)
	s.opened = append(s.opened, fd)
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
		s.pass(fd)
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
		go pumpInput(pipe[1], shared)
		return pipe[0], nil
	}
	g.outputs = append(g.outputs, startOutputPump(shared, pipe[0]))
	return pipe[1], nil
}
