//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// A process that was started as a sandbox's init, or as a guest init, becomes one here and never returns. Most other
// packages have not been initialised yet. That saves time, and keeps the program that imports this package from doing
// anything inside the sandbox.
func init() {
	if len(os.Args) > 0 && os.Args[0] == boot.Name {
		in := &initProcess{
			namespaces: os.Getpid() == 1,
			ownNetwork: len(os.Args) > 1,
			commands:   map[int]*child{},
			guests:     map[*child]bool{},
			runscs:     map[int]*runscProcess{},
			stale:      map[string]*staleLookups{},
			carrying:   map[string]chan bool{},
			born:       make(chan struct{}, 1),
		}
		in.run()
	}
	if len(os.Args) == 1 && os.Args[0] == mounts.GuestInitPath {
		runGuestInit()
	}
}

// initProcess is the state of init.
type initProcess struct {
	orders
	namespaces, ownNetwork bool

	view      *mounts.View // nil without namespaces
	spawner   *spawner
	forwarded []int         // the sockets that listen at the addresses in Forward
	listener  int           // the control socket
	counters  []int         // see cgroup.Group.Counters; set before any command starts
	born      chan struct{} // wakes reap when a command has started
	signals   groupSignals
	stale     map[string]*staleLookups // see BeforeOpen, which alone uses it
	carrying  map[string]chan bool     // likewise; each gets the result of a carryLock
	published sync.Map                 // the ports of each client, by its *wire

	announcing sync.Mutex                  // lets one announcement run at a time; taken before running
	guarded    atomic.Pointer[guardedPath] // nil unless the keeper is raising events

	// running is held for a client that has paused the sandbox, and taken for a moment by whatever must wait for the
	// pause to end. It is taken before the mutex below.
	running   sync.Mutex
	signalled atomic.Bool // a pause has had to use SIGSTOP
	census    census      // under gVisor, what the keeper saw just before the latest pause
	fifos     []string    // under gVisor, the FIFOs that end with the kernel; guarded by running
	halting   sync.Mutex  // keeps a repeated kill from ending the kernel while halt waits for the keeper
	synced    atomic.Bool // see sandbox.Result

	sync.Mutex
	clients    int            // how many hold the sandbox open
	answering  sync.WaitGroup // the clients that have left, and have yet to be sent their results
	ending     bool
	warmClient *wire                 // the client that keeps the sandbox warm, if one does
	commands   map[int]*child        // by pid, apart from those under gVisor
	guests     map[*child]bool       // the commands under gVisor
	kernel     *guestKernel          // the latest that was booted; nil if there has been none
	runscs     map[int]*runscProcess // by pid
	started    int                   // how many commands have been started
	killedBy   string                // the reason for which every process was killed
	graces     int                   // how many calls of terminate are under way
	peak       sandbox.Usage

	metering sync.Mutex
	meter    meter
}

// run waits for the orders, builds the sandbox, and serves the first client. It never returns.
func (in *initProcess) run() {
	// What the caller left open must not reach a command, and nothing else may land on 1 or 2.
	closeInherited()
	null, _ := unix.Open("/dev/null", unix.O_RDWR, 0)
	_ = unix.Dup3(null, 1, 0)
	_ = unix.Dup3(null, 2, 0)
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	watching := make(chan struct{})
	go func() {
		in.signals.watch(in.namespaces)
		close(watching)
	}()
	first := newWire(0)
	spec, fds, err := receive[orders](first)
	if err != nil {
		os.Exit(0)
	}
	// The thread that forks commands has no capabilities, so only this keeps them out of our memory.
	// Any earlier, it would keep our parent from mapping our ids.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	listener, notes := fds[0], fds[2] // between them is the lock, which only has to stay open
	in.orders = spec
	in.listener = listener
	in.clients = 1
	if spec.Warm {
		in.warmClient = first
	}
	var outcome reply
	outcome.Gaps, err = in.setUp(notes)
	if err != nil {
		outcome.Failure = err.Error()
		if refused, ok := errors.AsType[*sandbox.MountError](err); ok {
			outcome.Mount = refused.Path
		}
		rawfd.Close(fds...)
		_ = send(first, outcome)
		os.Exit(1)
	}
	<-watching
	_ = send(first, outcome) // if the client is gone, serve finds out
	for _, thread := range proc.Numbered("/proc/self/task") {
		boot.EndBatch(thread)
	}
	go in.reap()
	go in.accept()
	if in.Limits != (sandbox.Limits{}) {
		go in.enforce()
	}
	in.serve(first, true)
	select {}
}

// closeInherited marks every descriptor but the standard three to be closed when a command starts.
func closeInherited() {
	const lastFd = ^uint(0) >> 32
	if err := unix.CloseRange(3, lastFd, unix.CLOSE_RANGE_CLOEXEC); err == nil {
		return
	}
	for _, fd := range proc.Numbered("/proc/self/fd") {
		if fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
}

func (in *initProcess) setUp(notes int) (gaps sandbox.Gaps, err error) {
	in.meter = newMeter(in.Spec)
	in.spawner = newSpawner(in)
	// The spawner needs the view only for Landlock, so it does the rest meanwhile.
	filtered := make(chan error, 1)
	go func() { filtered <- in.spawner.filter() }()
	if in.namespaces {
		runsc := ""
		if in.Guest != nil {
			runsc = in.Guest.Runsc
		}
		in.view, err = mounts.Build(in.Spec, in.User, notes, runsc)
		if err != nil {
			return gaps, err
		}
	}
	if in.ownNetwork {
		in.forwarded, err = startNetwork(in.Forward)
		if err != nil {
			return gaps, err
		}
	}
	if err := <-filtered; err != nil {
		return gaps, err
	}
	return in.spawner.confine()
}

// accept serves each client that connects to the control socket.
func (in *initProcess) accept() {
	for {
		fd, _, err := unix.Accept4(in.listener, unix.SOCK_CLOEXEC)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		// Without namespaces a command can reach the socket, and must be turned away.
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || (peer.Pid != 0 && proc.IsDescendant(int(peer.Pid))) {
			unix.Close(fd)
			continue
		}
		go in.serve(newWire(fd), false)
	}
}

// IsTask reports whether a process or thread is in any sandbox, by looking for an init among its ancestors. No process
// can leave its init's descendants, since init adopts orphans. In doubt, IsTask reports true.
func IsTask(pid int) bool {
	const mostAncestors = 10_000
	at := pid
	for range mostAncestors {
		if at <= 1 {
			return false
		}
		p, found := proc.Read(at) // another user's process may be hidden, and then has 0 for a parent
		isGone := !found && unix.Kill(at, 0) == unix.ESRCH
		if isGone && at == pid {
			return true // it is gone, so nothing vouches for it
		}
		if isGone {
			at = pid // an ancestor ended just now, and its children have another parent
			continue
		}
		at = p.Parent
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", at))
		if strings.HasPrefix(string(name), boot.Name+"\x00") {
			return true
		}
	}
	return true
}
