//go:build linux

package native

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// pause stops every process in the sandbox until resume is called.
//
// It traces every thread and interrupts each. SIGSTOP would be noticed: a shell would report its job as stopped, and
// take the terminal away from it. A cgroup's freezer would not be noticed, but few users have one.
func (in *initProcess) pause(onlyIfIdle bool) (resume func(), _ error) {
	if onlyIfIdle && slices.ContainsFunc(proc.Descendants(os.Getpid()), proc.Process.IsAtWork) {
		return nil, sandbox.ErrNotIdle
	}
	in.running.Lock()
	if in.ending {
		in.running.Unlock()
		return nil, sandbox.ErrEnding
	}
	in.takeCensus()
	if !hasChildren() { // as after each command in a warm sandbox, which need not pay for a thread
		resumeCopyUps := in.view.PauseCopyUps()
		return func() {
			resumeCopyUps()
			in.running.Unlock()
		}, nil
	}
	stopped := make(chan error)
	release := make(chan struct{})
	var tracing sync.WaitGroup
	tracing.Go(func() {
		// Only the thread that traces can let go. It ends with this goroutine, which frees whatever is left.
		runtime.LockOSThread()
		t := tracer{in: in, seen: map[int]bool{}}
		stopped <- t.stopAll()
		<-release
		t.letGo()
	})
	err := <-stopped
	resumeCopyUps := in.view.PauseCopyUps()
	resume = func() {
		resumeCopyUps()
		close(release)
		tracing.Wait()
		in.running.Unlock()
	}
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}

// isPausing reports whether a child has stopped only because of a pause, and not because of job control.
func (in *initProcess) isPausing(pid int) bool {
	return in.signalled.Load() || proc.ThreadState(pid) != proc.Stopped
}

// tracer holds the threads that one pause has stopped.
type tracer struct {
	in      *initProcess
	seen    map[int]bool // threads
	traced  []int
	stopped []int // the processes that could not be traced, parents first
}

// longestStop is how long a thread may take to finish the system call that it is in.
const longestStop = 10 * time.Second

// stopAll stops threads until it finds no new one, since the threads that still run can start more.
func (t *tracer) stopAll() error {
	deadline := time.Now().Add(longestStop)
	for {
		var fresh []int
		for _, p := range proc.Descendants(os.Getpid()) {
			for _, thread := range proc.Numbered(fmt.Sprintf("/proc/%d/task", p.PID)) {
				if !t.seen[thread] {
					t.seen[thread] = true
					t.stop(p.PID, thread)
					fresh = append(fresh, thread)
				}
			}
		}
		if len(fresh) == 0 {
			return nil
		}
		for pause := 20 * time.Microsecond; len(fresh) > 0; pause = min(2*pause, 5*time.Millisecond) {
			if time.Now().After(deadline) {
				return fmt.Errorf("the task could not be paused: its thread %d has not stopped after %v",
					fresh[0], longestStop)
			}
			fresh = slices.DeleteFunc(fresh, isStill)
			if len(fresh) > 0 {
				time.Sleep(pause)
			}
		}
	}
}

func (t *tracer) stop(process, thread int) {
	if unix.PtraceSeize(thread) == nil {
		t.traced = append(t.traced, thread)
		_ = unix.PtraceInterrupt(thread) // it may have ended
		return
	}
	// The thread has a debugger already, or the machine forbids tracing.
	if !isStill(thread) && !slices.Contains(t.stopped, process) {
		t.in.signalled.Store(true)
		t.stopped = append(t.stopped, process)
		_ = unix.Kill(process, unix.SIGSTOP)
	}
}

// isStill reports whether a thread can change no file for now.
func isStill(thread int) bool {
	switch proc.ThreadState(thread) {
	case proc.Gone, proc.Stopped, proc.Traced, proc.Zombie, proc.Dead:
		return true
	}
	// After vfork, a parent sleeps until its child has started a program, and the child is paused.
	where, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/syscall", thread))
	call, _, _ := strings.Cut(string(where), " ")
	number, err := strconv.Atoi(call)
	return err == nil && slices.Contains(seccomp.ForkingCalls, number)
}

func (t *tracer) letGo() {
	for _, thread := range slices.Backward(t.traced) { // a parent may be about to trace its child, as gVisor does
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, heldSignal(thread), 0, 0)
	}
	// Children first, so that no parent finds its child stopped.
	for _, process := range slices.Backward(t.stopped) {
		_ = unix.Kill(process, unix.SIGCONT)
	}
	t.in.signalled.Store(false)
}

// heldSignal returns the signal that a thread was about to get when it stopped; 0 if there is none.
func heldSignal(thread int) uintptr {
	var info unix.Siginfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(thread), 0,
		uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 || info.Code>>8 == unix.PTRACE_EVENT_STOP {
		return 0
	}
	return uintptr(info.Signo)
}
