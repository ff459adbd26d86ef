//go:build linux

package native

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// To pause a sandbox, init traces every thread in it and interrupts each. SIGSTOP would
// be noticed: a shell would report its job as stopped, and take the terminal away from it.
// A cgroup's freezer would not, but few users have one.

// Pause stops every process in the sandbox.
func (s *client) Pause() (resume func(), _ error) {
	answer, err := s.ask(request{Pause: true})
	switch {
	case err == sandbox.ErrNoAnswer || err == errProtocol:
		return nil, err
	case err != nil || answer.Failure == sandbox.ErrEnding.Error():
		return nil, sandbox.ErrEnding
	case answer.Failure != "":
		return nil, errors.New(answer.Failure)
	}
	return func() { _ = send(s.wire, request{Resume: true}) }, nil // if init is gone, so are the processes
}

func (in *initProcess) pause() (resume func(), _ error) {
	in.running.Lock()
	if in.ending {
		in.running.Unlock()
		return nil, sandbox.ErrEnding
	}
	in.askGuestsForGit()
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
	if in.view != nil {
		in.view.lifting.Lock() // a directory that is being lifted is in two places
	}
	resume = func() {
		if in.view != nil {
			in.view.lifting.Unlock()
		}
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

// isPausing reports whether the stop that a child has reported is only that of a pause.
func (in *initProcess) isPausing(pid int) bool {
	return in.signalled.Load() || stateOf(pid) != stateStopped
}

// States of a thread, as /proc has them.
const (
	stateGone    = 0
	stateStopped = 'T'
	stateTraced  = 't'
	stateZombie  = 'Z'
	stateDead    = 'X'
)

func stateOf(thread int) byte {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", thread))
	afterName := bytes.LastIndexByte(stat, ')') + 2
	if afterName >= len(stat) {
		return stateGone
	}
	return stat[afterName]
}

// tracer is one pause.
type tracer struct {
	in      *initProcess
	seen    map[int]bool // threads
	traced  []int
	stopped []int // the processes that could not be traced, parents first
}

// longestStop is how long a thread may take to finish the system call that it is in.
const longestStop = 10 * time.Second

// stopAll goes on until it finds no thread that it has not stopped, since those that run can start more.
func (t *tracer) stopAll() error {
	deadline := time.Now().Add(longestStop)
	for {
		var fresh []int
		for _, p := range descendants(os.Getpid()) {
			for _, thread := range numbered(fmt.Sprintf("/proc/%d/task", p.pid)) {
				if !t.seen[thread] {
					t.seen[thread] = true
					t.stop(p.pid, thread)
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
	// It has a debugger already, or the machine forbids tracing.
	if !isStill(thread) && !slices.Contains(t.stopped, process) {
		t.in.signalled.Store(true)
		t.stopped = append(t.stopped, process)
		_ = unix.Kill(process, unix.SIGSTOP)
	}
}

// isStill reports whether a thread can change no file for now.
func isStill(thread int) bool {
	switch stateOf(thread) {
	case stateGone, stateStopped, stateTraced, stateZombie, stateDead:
		return true
	}
	// After vfork, a parent sleeps until its child has started a program, and the child is paused.
	where, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/syscall", thread))
	call, _, _ := strings.Cut(string(where), " ")
	number, err := strconv.Atoi(call)
	return err == nil && slices.Contains(forkingCalls, number)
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
	_, _, errno := unix.Syscall6(
		unix.SYS_PTRACE,
		unix.PTRACE_GETSIGINFO,
		uintptr(thread),
		0,
		uintptr(unsafe.Pointer(&info)),
		0,
		0,
	)
	if errno != 0 || info.Code>>8 == unix.PTRACE_EVENT_STOP {
		return 0
	}
	return uintptr(info.Signo)
}
