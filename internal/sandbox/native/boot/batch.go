//go:build linux

package boot

import (
	"runtime"
	"syscall"
	"unsafe"
)

// A Go program that is starting wakes a thread some ten times a millisecond, and each would take
// the core from one that has work to do. So init starts under the scheduler's batch policy, where
// a thread that wakes waits for its turn. It goes back to the usual policy once it is ready.

// Policies, by their numbers in sched(7).
const (
	usualPolicy = 0
	batchPolicy = 3
)

// batchVariable tells init that its policy is of our choosing, and not the user's.
const batchVariable = "WS_BATCH"

// startAsBatch starts this program again, under the batch policy if the caller has the usual one.
func startAsBatch(argv []string, process *syscall.ProcAttr) (pid int, _ error) {
	runtime.LockOSThread() // a policy is one thread's
	defer runtime.UnlockOSThread()
	policy, _, failure := syscall.RawSyscall(syscall.SYS_SCHED_GETSCHEDULER, 0, 0, 0)
	if failure == 0 && policy == usualPolicy && setPolicy(0, batchPolicy) {
		defer setPolicy(0, usualPolicy)
		process.Env = append(process.Env, batchVariable+"=1")
	}
	return syscall.ForkExec("/proc/self/exe", argv, process)
}

// EndBatch gives one of init's threads the scheduling policy of the process that started init. Thread 0 is the caller.
func EndBatch(thread int) {
	if _, isOurs := syscall.Getenv(batchVariable); isOurs {
		setPolicy(thread, usualPolicy) // it fails only if the thread is gone
	}
}

func setPolicy(thread, policy int) (done bool) {
	var priority int32 // these policies have none
	_, _, failure := syscall.RawSyscall(
		syscall.SYS_SCHED_SETSCHEDULER, uintptr(thread), uintptr(policy), uintptr(unsafe.Pointer(&priority)))
	return failure == 0
}
