//go:build linux

package native

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// guestKernel is init's side of one instance of gVisor. All commands that overlap in time share an instance, because
// file locks and inotify events exist only within one.
type guestKernel struct {
	container gvisor.Container
	boot      *runscProcess
	keeper    *wire
	isGone    atomic.Bool
	isHalting atomic.Bool       // init is about to have every process stopped and killed
	isListed  atomic.Bool       // the keeper has named the FIFOs that the kernel ends with
	answers   chan keeperReport // closed when the keeper is gone
	asked     int               // the Number of the latest question; guarded by initProcess.running
}

// runscProcess is one call of runsc.
type runscProcess struct {
	ended   chan struct{}
	status  int   // valid once ended is closed
	failure error // why runsc could not be started
}

func (r *runscProcess) end(status int) {
	r.status = status
	close(r.ended)
}

// isAlive reports whether a command can join the kernel. k may be nil.
func (k *guestKernel) isAlive() bool { return k != nil && !k.isGone.Load() }

// bootKernel starts a new kernel, whose first process is the guest init for the command with these streams. The caller
// holds both of init's locks.
func (in *initProcess) bootKernel(streams *lentStreams) error {
	if in.kernel != nil {
		_ = os.RemoveAll(in.kernel.container.Bundle) // it goes with the sandbox anyway
	}
	bundle, err := os.MkdirTemp(mounts.GuestFiles, "")
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	streams.pass(pair[1])
	k := &guestKernel{
		container: gvisor.Container{Bundle: bundle, Root: mounts.GuestRoot},
		keeper:    newWire(pair[0]),
		answers:   make(chan keeperReport, 8),
	}
	k.boot, err = in.startRunsc(k, k.container.Boot, streams)
	if err != nil {
		k.keeper.close()
		return err
	}
	in.kernel = k
	go in.listenToKeeper(k)
	return nil
}

// joinKernel waits until a kernel has booted, and starts the guest init for one more command in it.
func (in *initProcess) joinKernel(k *guestKernel, streams *lentStreams) *runscProcess {
	<-k.boot.ended
	if k.boot.status != 0 {
		return k.boot
	}
	in.running.Lock()
	defer in.running.Unlock()
	in.Lock()
	defer in.Unlock()
	if !k.isAlive() {
		return &runscProcess{failure: errors.New("gVisor ended before the command could start")}
	}
	runsc, err := in.startRunsc(k, k.container.Exec, streams)
	if err != nil {
		return &runscProcess{failure: err}
	}
	return runsc
}

// roomyDescriptor is a number at which runsc gets one more descriptor of its log, so that gVisor's kernel is born with
// a large table of descriptors. That kernel moves its streams to 256 and above, and to grow the table of a process with
// threads takes a grace period of the host's kernel, of 10 ms or more.
const roomyDescriptor = 320

// startRunsc has runsc start a guest init. prepare returns runsc's command line. The caller holds both of init's locks.
func (in *initProcess) startRunsc(
	k *guestKernel, prepare func(gvisor.Process) ([]string, error), streams *lentStreams,
) (*runscProcess, error) {
	process := gvisor.Process{
		Argv:         []string{mounts.GuestInitPath},
		Terminal:     slices.Contains(streams.isTerminal[:], true),
		Passed:       len(streams.passed),
		Capabilities: in.guestCapabilities(),
	}
	argv, err := prepare(process)
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(k.container.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	files := []uintptr{uintptr(streams.input), log.Fd(), log.Fd()}
	if process.Terminal {
		// runsc takes any one of the three for the terminal.
		files[1] = files[0]
		files[2] = files[0]
	}
	for _, fd := range streams.passed {
		files = append(files, uintptr(fd))
	}
	env := []string{"HOME=/", "GOGC=400"} // runsc starts sooner if it collects less garbage
	// In a session of its own, what is typed reaches it only through the client.
	files = withFileAt(files, roomyDescriptor, log.Fd())
	attr := &syscall.ProcAttr{Env: env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	var pid int
	in.spawner.do(func() { pid, err = syscall.ForkExec(mounts.RunscPath, argv, attr) })
	if err != nil {
		return nil, fmt.Errorf("starting runsc: %w", err)
	}
	runsc := &runscProcess{ended: make(chan struct{})}
	in.runscs[pid] = runsc
	in.adopt(pid)
	return runsc, nil
}

// explain says why the guest init that runsc was to start has gone without starting its command.
func (k *guestKernel) explain(runsc *runscProcess) string {
	if runsc.failure != nil {
		return runsc.failure.Error()
	}
	<-runsc.ended
	return k.container.Failure(runsc.status)
}

// listenToKeeper handles the keeper's reports, until the kernel has ended.
func (in *initProcess) listenToKeeper(k *guestKernel) {
	const longestReport = 16 << 20
	lines := bufio.NewScanner(rawfd.Borrowed(k.keeper.fd))
	lines.Buffer(nil, longestReport)
	for lines.Scan() {
		var r keeperReport
		switch err := json.Unmarshal(lines.Bytes(), &r); {
		case err != nil:
		case r.TooMany && k.isAlive():
			go in.halt(sandbox.StopTasks) // which needs this loop for its answers
		case len(k.answers) < cap(k.answers):
			k.answers <- r
		}
	}
	k.isGone.Store(true)
	k.keeper.close() // on which the keeper exits, if it is still there
	close(k.answers)
}

// tell sends the keeper a message. It does not wait, since the keeper may be paused.
func (k *guestKernel) tell(message any) {
	go func() { _ = send(k.keeper, message) }() // if the keeper is gone, so are the commands
}

// ask sends the keeper the question that build returns, and waits for the answer. The caller holds
// initProcess.running.
func (k *guestKernel) ask(patience time.Duration, build func(number int) any) (_ keeperReport, isAnswered bool) {
	k.asked++
	k.tell(build(k.asked))
	late := time.After(patience)
	for {
		select {
		case r, isOpen := <-k.answers:
			if !isOpen || r.Number == k.asked { // any other was too late for its own question
				return r, isOpen
			}
		case <-late:
			return keeperReport{}, false
		}
	}
}

// liveKernel returns the kernel, or nil if none is running.
func (in *initProcess) liveKernel() *guestKernel {
	in.Lock()
	defer in.Unlock()
	if !in.kernel.isAlive() {
		return nil
	}
	return in.kernel
}

// takeCensus sets in.census, just before a pause. Only the keeper can see the processes under gVisor, and it is paused
// with them. If the keeper does not answer, a git may be running.
func (in *initProcess) takeCensus() {
	in.census = census{}
	k := in.liveKernel()
	if k == nil {
		return
	}
	replaced := in.heldByKernel(k, func(st unix.Stat_t) bool { return fsx.Mode(st.Mode).IsRegular() && st.Nlink == 0 })
	began := fsx.FileClock()
	answer, isAnswered := k.ask(time.Second, func(number int) any { return censusRequest{number, replaced} })
	in.census = answer.Census
	for i, file := range in.census.Open {
		in.census.Open[i].Path = text.Raw(in.InProject(string(file.Path)))
	}
	in.census.at = began
	in.census.RunsGit = in.census.RunsGit || !isAnswered && k.isAlive()
}

// heldByKernel returns the paths in the project of the files that gVisor has open on the host, and that pass a test.
func (in *initProcess) heldByKernel(k *guestKernel, test func(unix.Stat_t) bool) (paths []string) {
	descriptors := fmt.Sprintf("/proc/%d/fd", k.container.Pid())
	for _, fd := range proc.Numbered(descriptors) {
		link := fmt.Sprint(descriptors, "/", fd)
		var st unix.Stat_t
		if unix.Stat(link, &st) != nil || !test(st) {
			continue
		}
		target, _ := os.Readlink(link) // it may have been closed
		if path := in.asNamed(target); fsx.Within(in.InProject(path), in.Project) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// atBothPlaces adds to paths in the project their twins at Spec.At, since gVisor takes the two paths for two files.
func (in *initProcess) atBothPlaces(paths []string) []string {
	for _, path := range paths {
		if in.At != "" && fsx.Within(path, in.Project) {
			paths = append(paths, fsx.Moved(path, in.Project, in.At))
		}
	}
	return paths
}
