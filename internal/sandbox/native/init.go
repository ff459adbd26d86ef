//go:build linux

package native

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// A process that was started as a sandbox's init becomes one here, before most
// other packages have been initialised: that saves time, and keeps the program
// around us from doing anything inside the sandbox.
func init() {
	if len(os.Args) > 0 && os.Args[0] == boot.Name {
		in := &initProcess{
			namespaces: os.Getpid() == 1,
			ownNetwork: len(os.Args) > 1,
			commands:   map[int]*child{},
			born:       make(chan struct{}, 1),
		}
		in.run()
	}
	if len(os.Args) == 1 && os.Args[0] == deputyPath {
		runDeputy()
	}
}

type initProcess struct {
	orders
	namespaces, ownNetwork bool

	view      *view
	spawner   *spawner
	forwarded []int
	listener  int
	counters  []int // see cgroup.counters; set before any command starts
	born      chan struct{}
	signals   groupSignals
	published sync.Map // the ports of each client

	// running is held by a client that has paused the sandbox, and taken for a moment
	// by whatever must wait for that. It comes before the mutex below.
	running      sync.Mutex
	signalled    atomic.Bool // a pause has had to use SIGSTOP
	guestsRunGit atomic.Bool // see askGuestsForGit
	synced       atomic.Bool // see sandbox.Result

	sync.Mutex
	clients   int
	answering sync.WaitGroup // those that have left, and have yet to be told
	ending    bool
	keeper    *wire          // the client that keeps it warm, if one does
	commands  map[int]*child // by pid
	killedBy  string
	graces    int // the calls of terminate that are under way
	peak      sandbox.Usage

	metering sync.Mutex
	meter    meter
}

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
		in.keeper = first
	}
	outcome := reply{Event: ready}
	outcome.Gaps, err = in.setUp(notes)
	if err != nil {
		outcome.Failure = err.Error()
		if refused, ok := errors.AsType[*sandbox.MountError](err); ok {
			outcome.Mount = refused.Path
		}
		closeAll(fds)
		_ = send(first, outcome)
		os.Exit(1)
	}
	<-watching
	_ = send(first, outcome) // if the client is gone, serve finds out
	for _, thread := range numbered("/proc/self/task") {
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

func closeInherited() {
	const lastFd = ^uint(0) >> 32
	if err := unix.CloseRange(3, lastFd, unix.CLOSE_RANGE_CLOEXEC); err == nil {
		return
	}
	for _, fd := range numbered("/proc/self/fd") {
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
		in.view, err = buildView(in.orders)
		if err != nil {
			return gaps, err
		}
		in.view.notes = notes
		if err := giveFiles(in.Files); err != nil {
			return gaps, err
		}
	}
	if in.Guest != nil {
		if err := in.view.prepareGuest(in.Guest); err != nil {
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

func (in *initProcess) accept() {
	for {
		fd, _, err := unix.Accept4(in.listener, unix.SOCK_CLOEXEC)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		// A command could only get here without namespaces, and may not.
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || (peer.Pid != 0 && isDescendant(int(peer.Pid))) {
			unix.Close(fd)
			continue
		}
		go in.serve(newWire(fd), false)
	}
}

// hold counts one more client, unless the sandbox is already ending.
func (in *initProcess) hold() bool {
	in.Lock()
	defer in.Unlock()
	if !in.ending {
		in.clients++
	}
	return !in.ending
}

// serve answers one client until its command has ended or it goes away.
func (in *initProcess) serve(client *wire, holding bool) {
	var own *child
	var resume func()
	defer in.published.Delete(client)
	for {
		asked, fds, err := receive[request](client)
		if resume != nil && (err != nil || asked.Resume) {
			resume()
			resume = nil
		}
		switch {
		case err != nil && own == nil:
			if holding {
				in.leave(client, sandbox.Result{})
			}
			unix.Close(client.fd)
			return
		case err != nil:
			own.terminal.abandon()
			in.stop(own, "abandoned", 0)
			<-own.left
			unix.Close(client.fd)
			return
		case asked.Hold:
			holding = in.hold()
			if holding {
				_ = send(client, reply{Event: ready, IsGuest: in.Guest != nil})
			}
		case asked.Command != nil:
			in.notePublished(client, asked.Command)
			own = in.start(client, asked, fds)
		case asked.Terminal != nil:
			own.terminal.learn(*asked.Terminal, fds)
		case asked.Terminate != "":
			in.terminate(client, asked.Terminate, asked.Grace)
		case asked.Socket != 0:
			in.giveSocket(asked.Socket, fds)
		case asked.Forward != nil:
			answer(client, in.forward(*asked.Forward))
		case asked.Published:
			_ = send(client, reply{Published: in.listPublished()})
		case asked.Signal != 0:
			go in.signals.deliver(own, unix.Signal(asked.Signal))
		case asked.Stop != "":
			go in.stop(own, asked.Stop, 0)
		case asked.Kill != "":
			in.killAll(asked.Kill)
		case asked.Pause && resume == nil:
			resume, err = in.pause()
			answer(client, err)
		case asked.FindGit:
			_ = send(client, reply{RunsGit: in.guestsRunGit.Load() || runsGit()})
		case asked.Overlay != "":
			in.view.sendOverlay(client, asked.Overlay)
		case asked.Refresh:
			answer(client, in.view.refresh(asked.Except))
		case asked.Counters:
			in.counters = fds
		case asked.Retire:
			in.retire()
		case asked.Query:
			_ = send(client, reply{Result: sandbox.Result{Usage: in.measure(true)}})
		}
	}
}

// leave tells a client how its command ended. The last to leave ends the sandbox.
func (in *initProcess) leave(client *wire, result sandbox.Result) {
	in.running.Lock()
	in.Lock()
	in.clients--
	in.answering.Add(1)
	if client == in.keeper {
		in.keeper = nil
	}
	result.Synced = in.synced.Load() || in.spawner.listener < 0
	result.Last = in.clients == 0
	result.Idle = in.clients == 1 && in.keeper != nil
	in.ending = in.ending || result.Last
	in.Unlock()
	if result.Idle {
		in.startAfresh()
	}
	in.running.Unlock()
	if result.Last {
		// Only when nothing can write any more may the changes be sealed.
		in.endProcesses()
		if in.view != nil {
			in.view.stopLifting()
		}
	}
	_ = send(client, reply{Event: exited, Result: result}) // it may be gone
	in.answering.Done()
	if result.Last {
		in.answering.Wait() // a client that got no answer would take itself for the last, and seal too
		unix.Exit(0)        // os.Exit would first run the hooks of coverage and the race detector, which take a second
	}
}

func (in *initProcess) endProcesses() {
	for pause := 50 * time.Microsecond; hasChildren(); pause = min(2*pause, 20*time.Millisecond) {
		in.killAll("")
		time.Sleep(pause)
	}
}

// startAfresh leaves a warm sandbox as the next command would find a new one.
func (in *initProcess) startAfresh() {
	in.endProcesses()
	in.Lock()
	defer in.Unlock()
	in.killedBy = ""
	in.synced.Store(false)
	in.peak = sandbox.Usage{}
}

// retire lets go in the keeper's stead, which may be suspended.
func (in *initProcess) retire() {
	in.Lock()
	keeper := in.keeper
	isIdle := keeper != nil && in.clients == 1
	in.ending = in.ending || isIdle
	in.Unlock()
	if isIdle {
		_ = unix.Shutdown(keeper.fd, unix.SHUT_RD) // serve then takes it for gone
	}
}

func hasChildren() bool {
	return unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) != unix.ECHILD
}

func (in *initProcess) killAll(reason string) {
	in.Lock()
	if in.killedBy == "" {
		in.killedBy = reason
	}
	in.Unlock()
	in.signalAll(unix.SIGKILL)
}
